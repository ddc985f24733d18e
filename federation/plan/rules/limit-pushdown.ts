import type { Expression } from '../../postgres/plan/expressions.js';
import { fieldOf } from '../analysis/fields.js';
import { type DrivingScan, drivingScans, withLeadingKeys } from '../analysis/limits.js';
import type { PushedLimit } from '../choices.js';
import type { Scan } from '../plan-tree.js';
import { isPushedTo, type Rule } from '../rule.js';

/**
 * Finds the scans of which a LIMIT needs only the first rows, in no order or in that of some columns. Cost-based choice
 * follows, and asks each store whether it can give that order.
 */
export const limitPushdown: Rule = {
  name: 'limit pushdown',
  apply: (planning) => ({
    limits: drivingScans(planning.tree)
      .filter(({ scan }) => isPushedTo(scan.table, planning))
      .flatMap(byColumns),
  }),
};

function sortColumn(key: Expression, scan: Scan): string | undefined {
  const field = fieldOf(key, scan);
  return field && field.path.length === 0 && !field.array && field.type !== 'jsonb' && field.type !== 'vector'
    ? field.column
    : undefined;
}

function byColumns(driving: DrivingScan): PushedLimit[] {
  const sortable = withLeadingKeys(driving, (key) => sortColumn(key, driving.scan) !== undefined);
  if (!sortable) return [];
  const { keys, directions, ...limit } = sortable;
  const order = directions.map((direction, at) => ({
    column: sortColumn(keys[at] as Expression, limit.scan) as string,
    ...direction,
  }));
  // A store that can give only the first key's order still serves, with the ties read to their end.
  const byFirst = order.length > 1 ? [{ ...limit, order: order.slice(0, 1), withTies: true }] : [];
  return [{ ...limit, order }, ...byFirst];
}
