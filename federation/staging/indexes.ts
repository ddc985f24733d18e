import type { Builtins } from '../plan/builtins.js';
import { argumentsOf, functionName, operatorSymbol, standsAlone, typeIdOf } from '../plan/expressions.js';
import {
  contains,
  findNodes,
  findTagged,
  type Node,
  nodeOf,
  nodesOf,
  numberOf,
  numbersOf,
  replaceNodes,
  withFields,
  writeNode,
} from '../plan/nodes.js';
import { isSelfContained, outputsOf, type PlanTree, qualsOf, type Step } from '../plan/plan-tree.js';
import { timestampTypeId, typeIds, valueType } from '../plan/types.js';
import type { FedRelation, RelationOf } from './relation.js';
import { inputsBehind, leavesBehind } from './trace.js';
import { isJoin, matchConditions } from './work.js';

/** Finds the indexes that an administrator would make for one plan: on what it compares with other rows, and sorts by. */

export interface IndexKey {
  /** Over the table's columns. */
  readonly expression: Node;
  /** Equal for equal keys. */
  readonly text: string;
}

export interface Index {
  readonly relation: FedRelation;
  readonly method: 'btree' | 'gin' | 'gist';
  readonly keys: readonly IndexKey[];
  /** The scan's own conditions, which may keep a key's expression from the rows on which it would fail. */
  readonly filter: readonly Node[];
}

/** One side of a comparison that an index of the scan's table could serve. */
interface Term {
  readonly scan: Step;
  readonly key: IndexKey;
  readonly use: 'equality' | 'range' | 'containment';
  /** Whether the other side changes from one outer row to the next. */
  readonly varies: boolean;
}

export interface IndexContext {
  readonly tree: PlanTree;
  readonly relationOf: RelationOf;
  /** In a plan that stays as it is, an index can serve only the conditions of a scan. */
  readonly isFixed: boolean;
  /** Whether the client may stop before the last row, or do other things between rows. */
  readonly isCursor: boolean;
}

const uses: Readonly<Record<string, Term['use']>> = {
  '=': 'equality',
  ...Object.fromEntries(['<', '<=', '>', '>='].map((symbol) => [symbol, 'range'])),
  ...Object.fromEntries(['@>', '<@', '&&', '?', '?|', '?&'].map((symbol) => [symbol, 'containment'])),
};
/** Stable functions that depend on settings alone, and not on the role or the search path, as an index is a superuser's. */
const followsSettings =
  /^(timestamp(tz)?(_(pl|mi)_interval)?|date|date_trunc|date_part|extract|to_(char|date|timestamp|number|jsonb)|concat(_ws)?|textanycat|anytextcat)$/;
const mostIndexes = 8;

function overFirstRelation(expression: Node): Node {
  return replaceNodes(expression, (node) => {
    if (node.tag !== 'VAR') return undefined;
    return withFields(node, { varno: 1, varnullingrels: ['b'], varnosyn: 0, varattnosyn: 0 });
  });
}

class IndexFinder {
  readonly indexes: Index[] = [];
  /** Keys that must stay without an index. */
  readonly barred = new Set<string>();
  private readonly builtins: Builtins;
  /** False if the time zone or the date style may change while the plan runs. */
  private readonly keepsSettings: boolean;

  constructor(private readonly context: IndexContext) {
    this.builtins = context.tree.builtins;
    const maySet = (call: Node): boolean => (functionName(call, this.builtins) ?? 'set_config') === 'set_config';
    this.keepsSettings = !context.isCursor && !findTagged(context.tree.statement, 'FUNCEXPR').some(maySet);
  }

  visit(step: Step): void {
    if (step.inputs.length === 0) this.addConjunction(step, qualsOf(step));
    else if (this.context.isFixed) return;
    else if (isJoin(step)) this.addConjunction(step, [...matchConditions(step), ...nodesOf(step.node, 'joinqual')]);
    else if (!isSelfContained(step)) for (const order of this.ordersOf(step)) this.addOrder(step, order);
  }

  /** Equalities come first in each index, and then one range. Each arm of an OR gets indexes of its own. */
  private addConjunction(step: Step, conditions: readonly Node[], isArm = false): void {
    const terms = conditions.flatMap((condition) => this.termsOf(step, condition));
    for (const scan of new Set(terms.map((term) => term.scan))) {
      const own = terms.filter((term) => term.scan === scan && (term.varies || isArm || term.use === 'equality'));
      if (!isArm && !own.some(({ varies }) => varies)) continue;
      this.add(scan, 'btree', equalities(own));
      for (const { key, use } of own) {
        const isMultiple = valueType(typeIdOf(key.expression))?.array || typeIdOf(key.expression) === typeIds.jsonb;
        if (use === 'range') this.add(scan, 'btree', [...equalities(own), key]);
        if (use === 'containment') this.add(scan, isMultiple ? 'gin' : 'gist', [key]);
      }
    }
    for (const condition of conditions) {
      if (condition.fields.boolop !== 'or' || (step.inputs.length === 0 && !contains(condition, 'PARAM'))) continue;
      for (const arm of argumentsOf(condition))
        this.addConjunction(step, arm.fields.boolop === 'and' ? argumentsOf(arm) : [arm], true);
    }
  }

  /** What a node sorts by, or takes the least or greatest of. */
  private ordersOf(step: Step): Node[][] {
    const sortKeys = numbersOf(step.node, 'sortColIdx').map((column) => outputsOf(step)[column - 1] as Node);
    const extremes = findTagged(step.expressions, 'AGGREF')
      .filter((call) => /^(min|max)$/.test(functionName(call, this.builtins) ?? ''))
      .map((call) => nodesOf(call, 'args').map((entry) => nodeOf(entry, 'expr') as Node));
    return [sortKeys, ...extremes];
  }

  private addOrder(step: Step, order: readonly Node[]): void {
    const keys = order.map((expression) => this.keysBehind(step, expression));
    for (const { scan } of keys[0] ?? []) {
      const own = keys.flatMap((each) => each.filter((other) => other.scan === scan).map(({ key }) => key));
      this.add(scan, 'btree', [...equalities(qualsOf(scan).flatMap((each) => this.termsOf(scan, each))), ...own]);
    }
  }

  private termsOf(step: Step, condition: Node): Term[] {
    const isRows = condition.tag === 'ROWCOMPAREEXPR';
    const use = isRows
      ? 'range'
      : condition.tag === 'NULLTEST'
        ? 'equality'
        : condition.tag === 'DISTINCTEXPR' || condition.fields.useOr === 'false'
          ? undefined
          : uses[operatorSymbol(condition, this.builtins) ?? ''];
    if (!use) return [];
    const operands = isRows
      ? ['largs', 'rargs'].map((side) => nodesOf(condition, side)[0] as Node)
      : argumentsOf(condition);
    const indexed = condition.tag === 'SCALARARRAYOPEXPR' ? operands.slice(0, 1) : operands;
    return indexed.flatMap((operand, place) => {
      const other = operands[1 - place];
      const sides = (expression: Node | undefined): unknown[] =>
        findTagged(expression, 'VAR').map(({ fields }) => fields.varno);
      if (sides(other).some((side) => sides(operand).includes(side))) return [];
      const keys = this.keysBehind(step, operand);
      // Around a change of clocks, timestamps that are in order do not give instants that are in order.
      if (other && typeIdOf(operand) === timestampTypeId && typeIdOf(other) === typeIds.timestamptz)
        for (const { key } of keys) this.barred.add(key.text);
      if (this.isPreserved(step, operand)) return [];
      return keys.map((found) => ({ ...found, use, varies: contains(other, 'VAR', 'PARAM') }));
    });
  }

  /** A join that gives each row of one side, matched or not, never looks that side up. */
  private isPreserved(step: Step, expression: Node): boolean {
    const preserved = { 1: 0, 5: 0, 3: 1, 7: 1 }[numberOf(step.node, 'jointype')];
    return preserved !== undefined && inputsBehind({ step, expression })[0] === step.inputs[preserved];
  }

  private keysBehind(step: Step, operand: Node): Pick<Term, 'scan' | 'key'>[] {
    return leavesBehind({ step, expression: operand }).flatMap(({ step: scan, expression: found }) => {
      const expression = overFirstRelation(found.tag === 'RELABELTYPE' ? (nodeOf(found, 'arg') as Node) : found);
      const isKey = this.mayIndex(scan, expression) && !Number.isNaN(typeIdOf(expression));
      return isKey ? [{ scan, key: { expression, text: writeNode(expression) } }] : [];
    });
  }

  /** An index would pass over a misfit as if it were NULL, where the statement must fail. */
  private mayIndex(scan: Step, expression: Node): boolean {
    const relation = this.context.relationOf(scan);
    const isUnfit = (node: Node): boolean => {
      const column = numberOf(node, 'varattno');
      if (node.tag === 'VAR') return column <= 0 || relation?.misfitColumns.includes(column) !== false;
      if (node.tag === 'COERCEVIAIO') {
        const types = [node, ...argumentsOf(node)].map(typeIdOf);
        const isTime = (id: number): boolean => [typeIds.date, typeIds.timestamptz, timestampTypeId].includes(id);
        return !types.every((id) => (isTime(id) ? this.keepsSettings : valueType(id) || id === typeIds.jsonb));
      }
      const called = this.builtins.functions[Number(node.fields.funcid ?? node.fields.opfuncid)];
      if (!called) return node.tag === 'SQLVALUEFUNCTION';
      return !called.immutable && !(this.keepsSettings && followsSettings.test(called.name));
    };
    return standsAlone(expression, this.builtins) && findNodes(expression, isUnfit).length === 0;
  }

  private add(scan: Step, method: Index['method'], keys: readonly IndexKey[]): void {
    const relation = this.context.relationOf(scan);
    if (!relation || keys.length === 0) return;
    const filter = qualsOf(scan).filter((each) => contains(each, 'VAR') && this.mayIndex(scan, each));
    this.indexes.push({ relation, method, keys, filter: filter.map(overFirstRelation) });
  }
}

function equalities(terms: readonly Term[]): IndexKey[] {
  const equal = terms.filter(({ use }) => use === 'equality');
  return equal.toSorted((one, other) => Number(other.varies) - Number(one.varies)).map(({ key }) => key);
}

/** Whether the other index serves all that this one does. */
function isPrefixOf(index: Index, other: Index): boolean {
  const isAlike = index.relation === other.relation && index.method === other.method;
  return isAlike && index.keys.every(({ text }, place) => other.keys[place]?.text === text);
}

export function findIndexes(context: IndexContext): Index[] {
  const finder = new IndexFinder(context);
  for (const step of context.tree.steps) finder.visit(step);
  const wanted = finder.indexes.map((index) => {
    const keys = [...new Map(index.keys.map((key) => [key.text, key])).values()];
    return { ...index, keys: keys.filter(({ text }) => !finder.barred.has(text)) };
  });
  const chosen: Index[] = [];
  for (const index of wanted.toSorted((one, other) => other.keys.length - one.keys.length)) {
    const isFull = chosen.filter(({ relation }) => relation === index.relation).length >= mostIndexes;
    if (index.keys.length > 0 && !isFull && !chosen.some((other) => isPrefixOf(index, other))) chosen.push(index);
  }
  return chosen;
}
