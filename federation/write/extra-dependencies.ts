import { SqlError, SqlState } from '../../catalog/errors.js';
import { printedName } from '../../catalog/quoting.js';
import { extraColumn } from '../../catalog/table.js';
import type { ExtraReading } from '../plan/json/members.js';
import type { Target } from './target.js';

/**
 * The columns after `_extra` are those that a refresh has taken out of it. A condition such as `_extra IS NULL` no longer
 * sees their attributes, and would match rows that it used to spare.
 */
function requireLateColumns({ table: { source }, dependsOn }: Target): void {
  const { schema, name, columns } = source.table;
  const late = columns.slice(columns.findIndex((column) => column.name === extraColumn) + 1);
  const ignored = late.filter((column) => column.path?.length === 1 && !dependsOn.includes(column.name));
  if (ignored.length === 0) return;
  const names = ignored.map((column) => printedName(column.name));
  throw new SqlError(
    SqlState.notInPrerequisiteState,
    `a condition on all of ${extraColumn} no longer covers what a refresh has moved to columns of ${schema}.${name}: ${names.join(', ')}`,
    { hint: `Use those columns in the statement too, as in ${extraColumn} IS NULL AND ${names[0]} IS NULL.` },
  );
}

/** A write that reads `_extra` only by name depends on those members, and on no others. */
export function withExtraDependencies(target: Target, reading: ExtraReading): Target {
  const members = reading.members.filter(({ table }) => table.oid === target.table.oid);
  const wholes = reading.wholes.filter(({ table }) => table.oid === target.table.oid);
  const open = members.filter(({ isNarrow }) => !isNarrow);
  const openPaths = open.filter(({ naming }) => naming === 'jsonpath');
  if ([...wholes, ...openPaths].some(({ inCondition }) => inCondition)) requireLateColumns(target);
  const isByName =
    members.length > 0 &&
    open.length + wholes.length === 0 &&
    !target.readsWholeRow &&
    !target.sets.includes(extraColumn);
  return {
    ...target,
    dependsOn: isByName ? target.dependsOn.filter((name) => name !== extraColumn) : target.dependsOn,
    members: [...new Set(members.flatMap(({ names = [] }) => names))],
    filtersOnExtra: [...wholes, ...open].some(({ inCondition }) => inCondition),
  };
}
