import type { Column, Table } from '../../../catalog/table.js';
import { call, textConstant } from '../../postgres/plan/builders.js';
import { decodePlan } from '../../postgres/plan/decode.js';
import { selectInputOf } from '../../postgres/plan/edits.js';
import { type Expression, withTrait } from '../../postgres/plan/expressions.js';
import type { PlanNode } from '../../postgres/plan/nodes.js';
import type { Plan } from '../../postgres/plan/statement.js';
import { unknownType } from '../../postgres/plan/types.js';
import { outputColumn } from '../plan-tree.js';

/**
 * Turns an INSERT into a SELECT of the rows that it inserts, if inserting them is all that it does. The input of its
 * plan gives whole rows, with defaults and casts applied. The rules then choose the reads of that SELECT.
 */
export function selectInserted(plan: Plan, table: Table, timeZone: string): Plan | undefined {
  const nodes = decodePlan(plan);
  const root = nodes.at(-1);
  const input = root?.inputs[0];
  if (root?.kind !== 'modify' || root.command !== 'insert' || root.onConflict || !root.onlyWrites) return undefined;
  if (!input || !nodes.every(isHarmless)) return undefined;
  const values = table.columns.map((column, at) => printable(outputColumn(input, at + 1), column, timeZone));
  return values.every((value) => value !== undefined) ? selectInputOf(root, values, plan) : undefined;
}

/** These are volatile, yet they read no table and leave nothing behind. */
const harmless = /^(?:gen_random_uuid|uuidv[47]|random|random_normal|clock_timestamp|statement_timestamp|slice)$/;

function isHarmless({ kind, expressions }: PlanNode): boolean {
  const volatile = withTrait(expressions, 'volatile');
  return kind !== 'lock rows' && volatile.every(({ functionName = '' }) => harmless.test(functionName));
}

/** In the connection's zone, a time can print with seconds in its offset, or in a year that no store has. */
function printable(value: Expression, { type, array }: Column, timeZone: string): Expression | undefined {
  if (value.type === unknownType) return undefined;
  if (type !== 'timestamptz' || timeZone === 'UTC') return value;
  return array ? undefined : call('atTimeZone', textConstant('UTC'), value);
}
