import type { Internals, Pointer } from './internals.js';

/** Lets pgspan stand in for Postgres's planner, and call it. Queries and plans are in Postgres's text form. */

/** What a hook can ask of Postgres while one query is being planned. */
export interface Planner {
  /** The query that is being planned, with its views expanded. */
  query(): string;
  /** The query of one SQL statement, which must name no view. */
  analyse(sql: string): string;
  /** Plans a query with the statement's parameters, under settings that hold for this call alone. */
  plan(query: string, settings: Readonly<Record<string, string>>): string;
  /** Undefined if there is no such relation. */
  relationId(schema: string, name: string): number | undefined;
  isVolatile(expression: string): boolean;
}

export interface PlannerHooks {
  /** Called for each query to plan. Returns a plan to run instead of the planner's. */
  beforePlanning(sql: string, planner: Planner): string | undefined;
  /** `plan` may be called only during the call. Returns a plan to run instead. */
  afterPlanning(sql: string, plan: () => string): string | undefined;
}

interface PlannerInternals extends Internals {
  _pg_parse_query(sql: Pointer): Pointer;
  _parse_analyze_fixedparams(parsed: Pointer, sql: Pointer, types: Pointer, count: number, tables: Pointer): Pointer;
  _contain_volatile_functions(expression: Pointer): number;
  _get_namespace_oid(name: Pointer, missingOk: number): number;
  _get_relname_relid(name: Pointer, schema: number): number;
  _NewGUCNestLevel(): number;
  _AtEOXact_GUC(isCommit: number, level: number): void;
  _set_config_option(name: Pointer, value: Pointer, ...how: number[]): number;
}

/** The arguments of `set_config_option` with which a function's SET clause takes effect. */
const untilLevelEnds = [5, 13, 2, 1, 0, 0];
/** Where a `List` points to its members. */
const listMembersOffset = 12;

export function installPlannerHook(internals: Internals, hooks: PlannerHooks, onPlanning: () => void): void {
  const wasm = internals as PlannerInternals;
  // The stack is unwound when the hook returns.
  const onStack = (text: string): Pointer => wasm.stringToUTF8OnStack(text);
  const nodeText = (node: Pointer): string => wasm.UTF8ToString(wasm._nodeToString(node));
  const readNode = (text: string): Pointer => {
    const address = wasm.stringToNewUTF8(text);
    const node = wasm._stringToNode(address);
    wasm._free(address);
    return node;
  };
  const analyse = (sql: string): string => {
    const statements = wasm._pg_parse_query(onStack(sql));
    const first = wasm.getValue(wasm.getValue(statements + listMembersOffset, 'i32'), 'i32');
    return nodeText(wasm._parse_analyze_fixedparams(first, onStack(sql), 0, 0, 0));
  };
  const relationId = (schema: string, name: string): number | undefined =>
    wasm._get_relname_relid(onStack(name), wasm._get_namespace_oid(onStack(schema), 0)) || undefined;
  const isVolatile = (expression: string): boolean => wasm._contain_volatile_functions(readNode(expression)) !== 0;

  const hook = (query: Pointer, text: Pointer, options: number, parameters: Pointer, explain: Pointer): Pointer => {
    const plan: Planner['plan'] = (other, settings) => {
      const level = wasm._NewGUCNestLevel();
      for (const [name, value] of Object.entries(settings))
        wasm._set_config_option(onStack(name), onStack(value), ...untilLevelEnds);
      const planned = wasm._standard_planner(readNode(other), text, options, parameters, explain);
      wasm._AtEOXact_GUC(1, level);
      return nodeText(planned);
    };
    const sql = text === 0 ? '' : wasm.UTF8ToString(text);
    onPlanning();
    const stack = wasm.stackSave();
    const given = hooks.beforePlanning(sql, { query: () => nodeText(query), analyse, plan, relationId, isVolatile });
    wasm.stackRestore(stack);
    const result =
      given === undefined ? wasm._standard_planner(query, text, options, parameters, explain) : readNode(given);
    const edited = hooks.afterPlanning(sql, () => nodeText(result));
    return edited === undefined ? result : readNode(edited);
  };
  wasm.setValue(wasm._planner_hook, wasm.addFunction(hook, 'pppipp'), 'i32');
}
