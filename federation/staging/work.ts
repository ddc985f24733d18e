import { constantValues } from '../plan/constants.js';
import { argumentsOf } from '../plan/expressions.js';
import { findTagged, flagOf, type Node, nodeOf, nodesOf, numberOf, numbersOf } from '../plan/nodes.js';
import { isSelfContained, type PlanTree, type Step, stepsUnder, throughOutputs } from '../plan/plan-tree.js';
import type { RelationOf } from './relation.js';
import { inputsBehind } from './trace.js';

/**
 * Estimates what a plan would cost on feeds, from their real sizes. The unit is one row read from a feed, which is about
 * a microsecond. Filters are taken to pass every row, as the stores have applied most of them.
 */

const feedOpening = 50;
/** A row that passes through a node, or a pair of rows that a join compares. */
const rowVisit = 0.15;
/** Postgres expects a recursion to end after ten steps. */
const leastRecursionRows = 1000;

const joinTags = ['HASHJOIN', 'MERGEJOIN', 'NESTLOOP'];
/** Semi and anti joins, which give no row twice. */
const filteringJoins = [4, 5, 6, 7];
/** These keep their input's rows, and use them again unless a parameter of the input has changed. */
const keepingTags = ['HASH', 'MATERIAL', 'SORT', 'CTESCAN'];

export function isJoin({ node }: Step): boolean {
  return joinTags.includes(node.tag);
}

export function matchConditions({ node }: Step): Node[] {
  return [...nodesOf(node, 'hashclauses'), ...nodesOf(node, 'mergeclauses')];
}

/** The column that a key is, or that it converts. */
function columnOf(key: Node): number | undefined {
  if (key.tag === 'VAR') return numberOf(key, 'varattno');
  const [only, ...others] = argumentsOf(key);
  return only && others.length === 0 && key.tag !== 'AGGREF' ? columnOf(only) : undefined;
}

export class Work {
  total = 0;
  /** How often each scan of a feed runs. */
  readonly runs = new Map<Step, number>();
  private readonly knownRows = new Map<Step, number>();
  private readonly counted = new Set<Step>();

  constructor(
    { root }: PlanTree,
    private readonly relationOf: RelationOf,
  ) {
    this.add(root, 1, Infinity, false);
  }

  /** What a join on this key alone would cost, if its other side were like this one. */
  ofJoinOn(step: Step, key: Node): number {
    return this.rows(step) ** 2 * this.agreement(step, [key]) * rowVisit;
  }

  /** `wanted` is how many rows a LIMIT takes. In a recursion Postgres may keep either side of a join, so none counts as kept. */
  private add(step: Step, runs: number, wanted: number, isRecursive: boolean): void {
    const { node, inputs } = step;
    const relation = this.relationOf(step);
    if (relation) this.runs.set(step, runs);
    const taken = inputs.reduce((sum, input) => sum + this.rows(input), 0);
    const compared = node.tag === 'NESTLOOP' || node.fields.joinqual ? this.pairs(step) : 0;
    this.total += runs * (relation ? relation.rows + feedOpening : (taken + compared) * rowVisit);

    for (const { call, root } of step.subplans) {
      const isOnce = flagOf(call, 'useHashTable') || nodesOf(node, 'initPlan').includes(call);
      const calls = isOnce ? 1 : this.calls(step, call, wanted, Math.max(taken, compared));
      if (isSelfContained(root)) this.addOnce(root);
      else this.add(root, runs * calls, Infinity, isRecursive);
    }
    for (const [place, input] of inputs.entries()) {
      if (node.tag === 'RECURSIVEUNION' && place === 1) this.add(input, runs * this.rows(step), Infinity, true);
      else if (keepingTags.includes(node.tag) && isSelfContained(input) && (!isRecursive || node.tag === 'CTESCAN'))
        this.addOnce(input);
      else if (node.tag === 'NESTLOOP' && place === 1 && input.node.tag !== 'MATERIAL')
        this.add(input, runs * this.rows(inputs[0] as Step), Infinity, isRecursive);
      else this.add(input, runs, node.tag === 'LIMIT' ? this.rows(step) : Infinity, isRecursive);
    }
  }

  private addOnce(step: Step): void {
    if (this.counted.has(step)) return;
    this.counted.add(step);
    this.add(step, 1, Infinity, false);
  }

  /** A subquery among a node's outputs is called for each row that it gives, and any other for each that it sees. */
  private calls(step: Step, call: Node, wanted: number, seen: number): number {
    const outputs = step.node.fields.targetlist;
    const isOutput =
      findTagged(outputs, 'SUBPLAN').includes(call) &&
      !findTagged(findTagged(outputs, 'AGGREF'), 'SUBPLAN').includes(call);
    return isOutput ? Math.min(this.rows(step), wanted) : Math.max(this.rows(step), seen);
  }

  rows(step: Step): number {
    const rows = this.knownRows.get(step) ?? Math.max(1, this.estimateRows(step));
    this.knownRows.set(step, rows);
    return rows;
  }

  private estimateRows(step: Step): number {
    const { node, inputs } = step;
    if (node.tag === 'WORKTABLESCAN') return 1;
    if (node.tag === 'RECURSIVEUNION')
      return Math.max(leastRecursionRows, ...Array.from(stepsUnder(step), (each) => this.relationOf(each)?.rows ?? 0));
    if (inputs.length === 0) return this.relationOf(step)?.rows ?? numberOf(node, 'plan_rows');
    if (node.tag === 'AGG' && numberOf(node, 'aggstrategy') === 0) return 1;
    const sizes = inputs.map((input) => this.rows(input));
    if (isJoin(step)) {
      const type = numberOf(node, 'jointype');
      if (filteringJoins.includes(type)) return sizes[type < 6 ? 0 : 1] as number;
      return Math.max(this.pairs(step), type === 0 ? 0 : Math.max(...sizes));
    }
    const taken = sizes.reduce((sum, size) => sum + size);
    if (node.tag === 'PROJECTSET')
      return (taken * numberOf(node, 'plan_rows')) / Math.max(1, numberOf((inputs[0] as Step).node, 'plan_rows'));
    if (node.tag !== 'LIMIT') return taken;
    const bound = (field: string, otherwise: number): number => {
      const expression = nodeOf(node, field);
      return expression ? Number(constantValues(expression)?.[0] ?? Infinity) : otherwise;
    };
    return Math.min(taken, bound('limitCount', Infinity) + bound('limitOffset', 0));
  }

  /** The pairs of rows that agree in the join's keys. The side with the more distinct keys decides, as with a foreign key. */
  private pairs(join: Step): number {
    const keys = matchConditions(join).flatMap(argumentsOf);
    const chances = join.inputs.map((input) => this.agreementThrough(join, input, keys));
    return join.inputs.reduce((product, input) => product * this.rows(input), Math.min(...chances));
  }

  /** The chance that two rows of the input agree in those of the node's keys that come from it. */
  private agreementThrough(step: Step, input: Step, keys: readonly Node[]): number {
    const own = keys.filter((expression) => inputsBehind({ step, expression }).includes(input));
    if (own.length === 0) return 1;
    const groupKeys = numbersOf(input.node, 'grpColIdx').length + numbersOf(input.node, 'uniqColIdx').length;
    const chance =
      groupKeys > 0 && own.length >= groupKeys ? 0 : this.agreement(input, throughOutputs(input, own) ?? []);
    return Math.max(chance, 1 / this.rows(input));
  }

  private agreement(step: Step, keys: readonly Node[]): number {
    const columns = keys.flatMap((key) => columnOf(key) ?? []);
    if (step.inputs.length === 0) return (columns.length > 0 ? this.relationOf(step)?.agreement(columns) : 1) ?? 1;
    const chances = step.inputs.map((input) => this.agreementThrough(step, input, keys));
    return isJoin(step) ? chances.reduce((product, chance) => product * chance) : Math.max(...chances);
  }
}
