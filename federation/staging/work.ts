import { nodesUnder, type PlanTree, throughOutputs } from '../plan/plan-tree.js';
import { type Expression, withTrait } from '../postgres/plan/expressions.js';
import { isKind, type NodeOf, type PlanNode } from '../postgres/plan/nodes.js';
import { constantValues } from '../postgres/plan/values.js';
import { inputsBehind } from './trace.js';

/**
 * Estimates what a plan would cost on feeds, from their real sizes. The unit is one row read from a feed, which is about
 * a microsecond. Filters are taken to pass every row, as the stores have applied most of them.
 */

/** What staging knows of the rows in one feed. */
export interface FedRelation {
  readonly device: number;
  readonly feedOid: number;
  /** The store table or materialized view. A table function has none. */
  readonly parentOid: number | undefined;
  /** An estimate, unless it `isComplete`. */
  readonly rows: number;
  readonly isComplete: boolean;
  /** The columns that hold a misfit. Columns count from one. */
  readonly misfitColumns: readonly number[];
  /** The chance that two of its rows agree in these columns. */
  agreement(columns: readonly number[]): number;
}

/** Undefined for a node that scans no feed. */
export type RelationOf = (node: PlanNode) => FedRelation | undefined;

const feedOpening = 50;
/** A row that passes through a node, or a pair of rows that a join compares. */
const rowVisit = 0.15;
/** Postgres expects a recursion to end after ten steps. */
const leastRecursionRows = 1000;

/** These keep their input's rows, and use them again unless a parameter of the input has changed. */
const keepingKinds = ['hash', 'material', 'sort', 'cte scan'];

function isNestedLoop(node: PlanNode): boolean {
  return node.kind === 'join' && node.method === 'nested loop';
}

/** The column that a key is, or that it converts. */
function columnOf(key: Expression): number | undefined {
  if (key.kind === 'column') return key.number;
  const [only, ...others] = key.args;
  return only && others.length === 0 && key.kind !== 'aggregate' ? columnOf(only) : undefined;
}

export class Work {
  total = 0;
  /** The part of the total that joins take. */
  ofJoins = 0;
  /** How often each scan of a feed runs. */
  readonly runs = new Map<PlanNode, number>();
  private readonly knownRows = new Map<PlanNode, number>();
  private readonly counted = new Set<PlanNode>();

  constructor(
    { root }: PlanTree,
    private readonly relationOf: RelationOf,
  ) {
    this.add(root, 1, Infinity, false);
  }

  /** What a join on this key alone would cost, if its other side were like this one. */
  ofJoinOn(node: PlanNode, key: Expression): number {
    return this.rows(node) ** 2 * this.agreement(node, [key]) * rowVisit;
  }

  /** `wanted` is how many rows a LIMIT takes. In a recursion Postgres may keep either side of a join, so none counts as kept. */
  private add(node: PlanNode, runs: number, wanted: number, isRecursive: boolean): void {
    const { inputs } = node;
    const relation = this.relationOf(node);
    if (relation) this.runs.set(node, runs);
    const taken = inputs.reduce((sum, input) => sum + this.rows(input), 0);
    const compared =
      node.kind === 'join' && (isNestedLoop(node) || node.joinConditions.length > 0) ? this.pairs(node) : 0;
    this.total += runs * (relation ? relation.rows + feedOpening : (taken + compared) * rowVisit);
    if (node.kind === 'join') this.ofJoins += runs * (taken + compared) * rowVisit;

    for (const { call, root } of node.subqueries) {
      const isOnce = call.runs !== 'for each row';
      const calls = isOnce ? 1 : this.calls(node, call, wanted, Math.max(taken, compared));
      if (root.isSelfContained) this.addOnce(root);
      else this.add(root, runs * calls, Infinity, isRecursive);
    }
    for (const [place, input] of inputs.entries()) {
      if (node.kind === 'recursive union' && place === 1) this.add(input, runs * this.rows(node), Infinity, true);
      else if (keepingKinds.includes(node.kind) && input.isSelfContained && (!isRecursive || node.kind === 'cte scan'))
        this.addOnce(input);
      else if (isNestedLoop(node) && place === 1 && input.kind !== 'material')
        this.add(input, runs * this.rows(inputs[0] as PlanNode), Infinity, isRecursive);
      else this.add(input, runs, node.kind === 'limit' ? this.rows(node) : Infinity, isRecursive);
    }
  }

  private addOnce(node: PlanNode): void {
    if (this.counted.has(node)) return;
    this.counted.add(node);
    this.add(node, 1, Infinity, false);
  }

  /** A subquery among a node's outputs is called for each row that it gives, and any other for each that it sees. */
  private calls(node: PlanNode, call: Expression, wanted: number, seen: number): number {
    const holdsCall = (expressions: readonly Expression[]): boolean =>
      withTrait(expressions, 'subquery').includes(call);
    const isOutput = holdsCall(node.outputs) && !holdsCall(withTrait(node.outputs, 'aggregate'));
    return isOutput ? Math.min(this.rows(node), wanted) : Math.max(this.rows(node), seen);
  }

  rows(node: PlanNode): number {
    const rows = this.knownRows.get(node) ?? Math.max(1, this.estimateRows(node));
    this.knownRows.set(node, rows);
    return rows;
  }

  private estimateRows(node: PlanNode): number {
    const { inputs } = node;
    if (node.kind === 'work table scan') return 1;
    if (node.kind === 'recursive union')
      return Math.max(leastRecursionRows, ...Array.from(nodesUnder(node), (each) => this.relationOf(each)?.rows ?? 0));
    if (inputs.length === 0) return this.relationOf(node)?.rows ?? node.rows;
    if (node.kind === 'aggregate' && node.groupColumns.length === 0 && !node.hasGroupingSets) return 1;
    const sizes = inputs.map((input) => this.rows(input));
    if (node.kind === 'join') {
      const { joinType } = node;
      // Semi and anti joins give no row twice.
      if (/semi|anti/.test(joinType)) return sizes[joinType.startsWith('right') ? 1 : 0] as number;
      return Math.max(this.pairs(node), joinType === 'inner' ? 0 : Math.max(...sizes));
    }
    const taken = sizes.reduce((sum, size) => sum + size);
    if (node.kind === 'project set') return (taken * node.rows) / Math.max(1, (inputs[0] as PlanNode).rows);
    if (node.kind !== 'limit') return taken;
    const bound = (expression: Expression | undefined, otherwise: number): number =>
      expression ? Number(constantValues(expression)?.[0] ?? Infinity) : otherwise;
    return Math.min(taken, bound(node.count, Infinity) + bound(node.offset, 0));
  }

  /** The pairs of rows that agree in the join's keys. The side with the more distinct keys decides, as with a foreign key. */
  private pairs(join: NodeOf<'join'>): number {
    const keys = join.keyConditions.flatMap(({ args }) => args);
    const chances = join.inputs.map((input) => this.agreementThrough(join, input, keys));
    return join.inputs.reduce((product, input) => product * this.rows(input), Math.min(...chances));
  }

  /** The chance that two rows of the input agree in those of the node's keys that come from it. */
  private agreementThrough(node: PlanNode, input: PlanNode, keys: readonly Expression[]): number {
    const own = keys.filter((expression) => inputsBehind({ node, expression }).includes(input));
    if (own.length === 0) return 1;
    const groupKeys = isKind(input, 'aggregate', 'unique') ? input.groupColumns.length : 0;
    const chance =
      groupKeys > 0 && own.length >= groupKeys ? 0 : this.agreement(input, throughOutputs(input, own) ?? []);
    return Math.max(chance, 1 / this.rows(input));
  }

  private agreement(node: PlanNode, keys: readonly Expression[]): number {
    const columns = keys.flatMap((key) => columnOf(key) ?? []);
    if (node.inputs.length === 0) return (columns.length > 0 ? this.relationOf(node)?.agreement(columns) : 1) ?? 1;
    const chances = node.inputs.map((input) => this.agreementThrough(node, input, keys));
    return node.kind === 'join' ? chances.reduce((product, chance) => product * chance) : Math.max(...chances);
  }
}
