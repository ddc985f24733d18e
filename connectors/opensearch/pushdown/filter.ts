import type { Predicate, Verdict } from '../../../catalog/predicate.js';
import { extraColumn } from '../../../catalog/table.js';
import { canEvaluate, fieldsOf, type RowTest, rowTest } from '../../../catalog/values/evaluate.js';
import { allOf, clausesIn } from '../dsl/query.js';
import type { Layout } from '../mapping/layout.js';
import type { TableModel } from '../mapping/table-model.js';
import { combine, conditionFor, type PushedCondition } from './condition.js';

/** A filter's share of the 1,024 clauses that a search may have. A lookup's keys and the audits need the rest. */
const maxClauses = 300;

interface PushedFilter extends Pick<PushedCondition, 'superset' | 'exact'> {
  /** For each predicate, why it is not part of the search. */
  readonly reasons: readonly (string | undefined)[];
}

const translated = new WeakMap<readonly Predicate[], { table: TableModel; layout: Layout; filter: PushedFilter }>();

/** A read gets the translation that its plan was costed with, unless the layout has changed since. */
export function filterFor(predicates: readonly Predicate[], table: TableModel, layout: Layout): PushedFilter {
  const known = translated.get(predicates);
  if (known?.table === table && known.layout === layout) return known.filter;
  const filter = translateFilter(predicates, table, layout);
  translated.set(predicates, { table, layout, filter });
  return filter;
}

function translateFilter(predicates: readonly Predicate[], table: TableModel, layout: Layout): PushedFilter {
  let clauses = 0;
  const results = predicates.map((predicate) => {
    const condition = conditionFor(predicate, table, layout);
    if (typeof condition === 'string') return condition;
    const needed = clausesIn(condition.superset) + clausesIn(condition.unindexed);
    if (clauses + needed > maxClauses) return 'the search would have too many clauses';
    clauses += needed;
    return condition;
  });
  const conditions = results.filter((result) => typeof result !== 'string');
  const { superset, exact } = combine(allOf, conditions);
  const reasons = results.map((result) => (typeof result === 'string' ? result : undefined));
  return { superset, reasons, ...(exact && conditions.length === results.length && { exact }) };
}

/**
 * A search is never trusted to be exact. The connector tests each decoded row again, and so can promise `exact` for
 * whatever it is able to evaluate.
 */
export function verdictsFor(predicates: readonly Predicate[], { reasons }: PushedFilter): Verdict[] {
  return predicates.map((predicate, at): Verdict => {
    const reason = reasons[at];
    if (reason !== undefined) return { trust: 'local', reason };
    return isRechecked(predicate)
      ? { trust: 'exact' }
      : { trust: 'superset', reason: 'only Postgres can test all of it' };
  });
}

/** Whether the connector tests a predicate itself. Not on `_extra`, of which a role may be shown less than is decoded. */
function isRechecked(predicate: Predicate): boolean {
  return canEvaluate(predicate) && fieldsOf(predicate).every(({ column }) => column !== extraColumn);
}

export interface Recheck {
  /** The wanted columns, and after them those that only the test needs. */
  readonly columns: readonly string[];
  readonly test: RowTest;
}

export function recheckFor(predicates: readonly Predicate[], wanted: readonly string[]): Recheck {
  const operands = predicates.filter(isRechecked);
  const tested = new Set(operands.flatMap(fieldsOf).map(({ column }) => column));
  const columns = [...wanted, ...[...tested].filter((column) => !wanted.includes(column))];
  return { columns, test: rowTest({ kind: 'and', operands }, columns) ?? (() => true) };
}
