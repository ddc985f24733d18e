import type { Predicate } from '../../catalog/predicate.js';
import type { Source } from '../../catalog/source.js';
import type { ReadChoice } from '../plan/choices.js';
import type { FetchScope } from './scope.js';

/** Refuses a read before its first request, if the role may not make it or it is known to exceed the budget. */

/** A larger LIMIT is a scan by another name. */
const mostPreviewRows = 10_000;

/** A condition that lets through more of its table than this does not count as one. */
const scanShare = 0.9;
/** A read this small is no scan, whatever its share. */
const fewRecords = 100;
/** Equalities that are expected to select less than this share of the table are trusted without a count. */
const narrowShare = 0.01;

/** A count is of the whole table, and so says nothing about a slice. */
function counterOf({ reference }: ReadChoice): Source['countRows'] {
  return reference.slice ? undefined : reference.table.source.countRows;
}

/** A preview reads no more records than its LIMIT shows. A store that can count applies conditions before it reads. */
function isPreview(choice: ReadChoice): boolean {
  if (choice.kind !== 'limit' || !choice.certain || choice.limit.rows > mostPreviewRows) return false;
  return choice.access.request.filter.length === 0 || counterOf(choice) !== undefined;
}

/** Other conditions are left out, since their estimates are mere guesses, and multiply to nothing. */
function hasNarrowEqualities(source: Source, filter: readonly Predicate[]): boolean {
  const equalities = filter.filter((predicate) => predicate.kind === 'in' && !predicate.negated);
  const { records } = source.planScan({ columns: [], filter: equalities, identify: false, order: [] }, false);
  return records < source.table.estimatedRows * narrowShare;
}

/** Only the data tells whether a pushed condition, such as `n >= 0`, leaves anything out. */
async function scanObjectionTo(
  choice: ReadChoice & { readonly kind: 'all' | 'limit' },
  scope: FetchScope,
): Promise<Error | undefined> {
  const { source } = choice.reference.table;
  const { filter, order } = choice.access.request;
  const objection = scope.budget.scanObjection(source.table, choice.access);
  if (!objection || choice.access.scans) return objection;
  const countRows = counterOf(choice);
  if (!countRows || order[0]?.nearTo || hasNarrowEqualities(source, filter)) return undefined;
  const matching = await countRows(filter, scope.context());
  const isScan = matching > fewRecords && matching > (await countRows([], scope.context())) * scanShare;
  return isScan ? objection : undefined;
}

/** Throws the objection to a read, if there is one. `mayStop` says that the read may not be read to its end. */
export async function preflight(choice: ReadChoice, mayStop: boolean, scope: FetchScope): Promise<void> {
  const { budget } = scope;
  const { table } = choice.reference.table.source;
  if (choice.kind === 'lookup' || isPreview(choice)) return;
  const scan = scope.role.mayScan || choice.kind === 'aggregate' ? undefined : await scanObjectionTo(choice, scope);
  if (scan) throw scan;
  if (choice.kind === 'limit' || mayStop) return;
  const countRows = choice.kind === 'all' && budget.mayExceed(choice.access) && counterOf(choice);
  if (!countRows) return budget.admit(table, choice.access);
  const records = await countRows(choice.access.request.filter, scope.context());
  budget.admit(table, { ...choice.access, records }, true);
}
