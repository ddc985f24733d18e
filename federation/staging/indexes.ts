import { roleOf, sideOf } from '../plan/analysis/joins.js';
import { type PlanTree, standsAlone } from '../plan/plan-tree.js';
import {
  allWithin,
  columnsWithin,
  type Expression,
  fingerprint,
  has,
  withTrait,
} from '../postgres/plan/expressions.js';
import type { PlanNode } from '../postgres/plan/nodes.js';
import { type SqlType, types, unknownType } from '../postgres/plan/types.js';
import { hasClientsType, overIndexedTable } from '../postgres/staging/index-keys.js';
import { leavesBehind } from './trace.js';
import type { FedRelation, RelationOf } from './work.js';

/** Finds the indexes that an administrator would make for one plan: on what it compares with other rows, and sorts by. */

export interface IndexKey {
  /** Over the table's columns. */
  readonly expression: Expression;
  /** Equal for equal keys. */
  readonly text: string;
}

export interface Index {
  readonly relation: FedRelation;
  readonly method: 'btree' | 'gin' | 'gist';
  readonly keys: readonly IndexKey[];
  /** Those of the keys that are timestamps and are compared with instants. */
  readonly localTimes: readonly IndexKey[];
  readonly servesRange: boolean;
  /** The scan's own conditions, which may keep a key's expression from the rows on which it would fail. */
  readonly filter: readonly Expression[];
}

/** One side of a comparison that an index of the scan's table could serve. */
interface Term {
  readonly scan: PlanNode;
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
const timeTypes = [types.date, types.timestamptz, types.timestamp];

function useOf(condition: Expression): Term['use'] | undefined {
  if (condition.kind === 'row comparison') return 'range';
  if (condition.kind === 'null test') return 'equality';
  const isUseless = condition.kind === 'distinct test' || (condition.kind === 'list test' && !condition.any);
  return isUseless ? undefined : uses[condition.operator ?? ''];
}

class IndexFinder {
  readonly indexes: Omit<Index, 'localTimes'>[] = [];
  /** The texts of the timestamp keys that are compared with instants. */
  readonly localTimes = new Set<string>();
  /** False if the time zone or the date style may change while the plan runs. */
  readonly keepsSettings: boolean;

  constructor(private readonly context: IndexContext) {
    this.keepsSettings = !context.isCursor && context.tree.trustsSettings;
  }

  visit(node: PlanNode): void {
    if (node.inputs.length === 0) this.addConjunction(node, node.conditions);
    else if (this.context.isFixed) return;
    else if (node.kind === 'join') this.addConjunction(node, [...node.keyConditions, ...node.joinConditions]);
    else if (!node.isSelfContained) for (const order of this.ordersOf(node)) this.addOrder(node, order);
  }

  /** Equalities come first in each index, and then one range. Each arm of an OR gets its own, with the equalities beside the OR. */
  private addConjunction(node: PlanNode, conditions: readonly Expression[], isArm = false): void {
    const terms = conditions.flatMap((condition) => this.termsOf(node, condition));
    for (const scan of new Set(terms.map((term) => term.scan))) {
      const own = terms.filter((term) => term.scan === scan && (term.varies || isArm || term.use === 'equality'));
      if (!isArm && !own.some(({ varies }) => varies)) continue;
      this.add(scan, 'btree', equalities(own));
      for (const { key, use } of own) {
        const isMultiple = key.expression.type.value?.array || key.expression.type === types.jsonb;
        if (use === 'range') this.add(scan, 'btree', [...equalities(own), key], true);
        if (use === 'containment') this.add(scan, isMultiple ? 'gin' : 'gist', [key]);
      }
    }
    const beside = conditions.filter((condition) => useOf(condition) === 'equality');
    for (const condition of conditions) {
      if (condition.kind !== 'or' || (node.inputs.length === 0 && !has(condition, 'parameter'))) continue;
      for (const arm of condition.args)
        this.addConjunction(node, [...beside, ...(arm.kind === 'and' ? arm.args : [arm])], true);
    }
  }

  /** What a node sorts by, or takes the least or greatest of. */
  private ordersOf(node: PlanNode): Expression[][] {
    const sortKeys = node.kind === 'sort' ? node.order.map(({ column }) => node.outputs[column - 1] as Expression) : [];
    const extremes = withTrait(node.expressions, 'aggregate')
      .filter(({ functionName }) => functionName === 'min' || functionName === 'max')
      .map(({ args }) => [...args]);
    return [sortKeys, ...extremes];
  }

  private addOrder(node: PlanNode, order: readonly Expression[]): void {
    const keys = order.map((expression) => this.keysBehind(node, expression));
    for (const { scan } of keys[0] ?? []) {
      const own = keys.flatMap((each) => each.filter((other) => other.scan === scan).map(({ key }) => key));
      this.add(scan, 'btree', [...equalities(scan.conditions.flatMap((each) => this.termsOf(scan, each))), ...own]);
    }
  }

  private termsOf(node: PlanNode, condition: Expression): Term[] {
    const use = useOf(condition);
    if (!use) return [];
    const [pair] = condition.kind === 'row comparison' ? condition.pairs : [];
    const operands = pair ? [pair.left, pair.right] : condition.args;
    const indexed = condition.kind === 'list test' ? operands.slice(0, 1) : operands;
    return indexed.flatMap((operand, place) => {
      const other = operands[1 - place];
      const sides = (expression: Expression | undefined): number[] =>
        columnsWithin(expression ?? []).map(({ side }) => side);
      if (sides(other).some((side) => sides(operand).includes(side))) return [];
      const keys = this.keysBehind(node, operand);
      if (operand.type === types.timestamp && other?.type.value?.type === 'timestamptz')
        for (const { key } of keys) this.localTimes.add(key.text);
      if (this.isPreserved(node, operand)) return [];
      return keys.map((found) => ({
        ...found,
        use,
        varies: !!other && (has(other, 'column') || has(other, 'parameter')),
      }));
    });
  }

  /** A join that gives each row of one side, matched or not, never looks that side up. */
  private isPreserved(node: PlanNode, expression: Expression): boolean {
    const side = sideOf(expression);
    return node.kind === 'join' && node.joinType !== 'full' && side !== undefined && !roleOf(node, side).dropsUnmatched;
  }

  private keysBehind(node: PlanNode, operand: Expression): Pick<Term, 'scan' | 'key'>[] {
    return leavesBehind({ node, expression: operand }).flatMap(({ node: scan, expression: found }) => {
      const expression = overIndexedTable(found.kind === 'relabel' ? (found.args[0] as Expression) : found);
      const isKey = this.mayIndex(scan, expression) && expression.type !== unknownType;
      return isKey ? [{ scan, key: { expression, text: fingerprint(expression) } }] : [];
    });
  }

  /** An index would pass over a misfit as if it were NULL, where the statement must fail. */
  private mayIndex(scan: PlanNode, expression: Expression): boolean {
    const relation = this.context.relationOf(scan);
    const stable = withTrait(expression, 'stable');
    const isSpelledAlike = (type: SqlType): boolean =>
      timeTypes.includes(type) ? this.keepsSettings : type.value !== undefined || type === types.jsonb;
    const isFit = (part: Expression): boolean => {
      if (hasClientsType(part)) return false;
      if (part.kind === 'column') return part.number > 0 && relation?.misfitColumns.includes(part.number) === false;
      if (part.kind === 'text cast') return [part, ...part.args].every(({ type }) => isSpelledAlike(type));
      return !stable.includes(part) || (this.keepsSettings && followsSettings.test(part.functionName ?? ''));
    };
    return standsAlone(expression, this.context.tree) && allWithin(expression).every(isFit);
  }

  private add(scan: PlanNode, method: Index['method'], keys: readonly IndexKey[], servesRange = false): void {
    const relation = this.context.relationOf(scan);
    if (!relation || keys.length === 0) return;
    const filter = scan.conditions.filter((each) => has(each, 'column') && this.mayIndex(scan, each));
    this.indexes.push({ relation, method, keys, servesRange, filter: filter.map(overIndexedTable) });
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
  for (const node of context.tree.nodes) finder.visit(node);
  const isLocalTime = ({ text }: IndexKey): boolean => finder.localTimes.has(text);
  const wanted = finder.indexes.map((index) => {
    const distinct = [...new Map(index.keys.map((key) => [key.text, key])).values()];
    // Whether local times are in the order of their instants is checked for one time zone only.
    const keys = distinct.filter((key) => finder.keepsSettings || !isLocalTime(key));
    return { ...index, keys, localTimes: keys.filter(isLocalTime) };
  });
  const chosen: Index[] = [];
  for (const index of wanted.toSorted((one, other) => other.keys.length - one.keys.length)) {
    const isFull = chosen.filter(({ relation }) => relation === index.relation).length >= mostIndexes;
    if (index.keys.length > 0 && !isFull && !chosen.some((other) => isPrefixOf(index, other))) chosen.push(index);
  }
  return chosen;
}
