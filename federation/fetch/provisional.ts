import { SqlError, SqlState } from '../../catalog/errors.js';
import type { Row } from '../../catalog/table.js';
import type { ReadChoice } from '../plan/choices.js';
import type { ScheduledRead } from '../plan/fetch-plan.js';
import { remembered } from '../plan/remembered.js';
import { isFunctionTable } from '../plan/table-functions.js';
import type { Feed } from './feed.js';
import { bytesInSet } from './first-sight.js';
import type { FetchScope } from './scope.js';

/**
 * A cursor's read is provisional if a SET between two fetches could make other rows match. Should that happen, the rest
 * of the table follows in the feed. Postgres then gives what it would for a table that holds its rows in that order.
 */

const pieceBytes = 1024 * 1024;

/** Gives the test of whether a row is not in the feed yet. Rows are known by their key, or else by all their values. */
function newRowTest(feed: Feed, scope: FetchScope): (row: Row) => boolean {
  const { columns, primaryKey } = feed.table.source.table;
  const places = columns.flatMap(({ name }, at) => (primaryKey.length === 0 || primaryKey.includes(name) ? [at] : []));
  const keyOf = (line: string): string => {
    const values = line.split('\t');
    return places.map((at) => values[at]).join('\t');
  };
  const copies = new Map<string, number>();
  let unfinished = '';
  for (let position = 0; position < feed.bytes; position += pieceBytes) {
    const lines = (unfinished + feed.textAt(position, pieceBytes)).split('\n');
    unfinished = lines.pop() as string;
    for (const key of lines.map(keyOf)) {
      scope.budget.memory.charge(bytesInSet(key));
      copies.set(key, (copies.get(key) ?? 0) + 1);
    }
  }
  return (row) => {
    const key = keyOf(feed.encoded([row]).toString('latin1'));
    const left = copies.get(key) ?? 0;
    if (left > 0) copies.set(key, left - 1);
    return left === 0;
  };
}

function deviceOf({ reference }: ReadChoice): number {
  return reference.table.device;
}

function supplyingDevices({ suppliers }: ScheduledRead): number[] {
  return suppliers.flatMap(({ reads }) => reads.map(deviceOf));
}

/** Lets the feed of each provisional read be continued. */
export function markProvisional(all: readonly ScheduledRead[], scope: FetchScope): void {
  const reads = all.filter(({ reliesOn }) => reliesOn.length > 0);
  const rests = new Map<number, Promise<void>>();
  /** The feeds that Postgres has read to their end without their being continued. */
  const finished = new Set<number>();
  /** Whether the feed takes its keys only from feeds that will not be continued, and so has all that is needed. */
  const keepsItsKeys = (device: number, visited: readonly number[]): boolean =>
    reads
      .filter(({ choice }) => deviceOf(choice) === device)
      .every((read) => read.reliesThroughKeys && supplyingDevices(read).every((each) => isSettled(each, visited)));
  const isSettled = (device: number, visited: readonly number[]): boolean =>
    !rests.has(device) &&
    !visited.includes(device) &&
    (finished.has(device) || keepsItsKeys(device, [...visited, device]));

  for (const { choice, reliesOn } of reads) {
    const { table, columns, slice } = choice.reference;
    const { device } = table;
    const feed = scope.plannedFeed(table, columns);
    const continued = async (finishedBefore: readonly number[]): Promise<void> => {
      for (const other of finishedBefore) finished.add(other);
      if (!rests.has(device) && keepsItsKeys(device, [device])) return void finished.add(device);
      // Postgres may have hashed the rows for the old keys, and would then find no partner for a new row.
      const hashed = reads.some(
        (read) => finished.has(deviceOf(read.choice)) && supplyingDevices(read).includes(device),
      );
      if (isFunctionTable(table) || hashed) throw outdated(choice);
      await remembered(rests, device, () =>
        scope.streamAll(feed, { columns, slice, marksMisfits: true }, newRowTest(feed, scope)),
      );
    };
    feed.provisional = { reliesOn, continued };
  }
}

function outdated({ reference }: ReadChoice): SqlError {
  const { schema, name } = reference.table.source.table;
  return new SqlError(
    SqlState.notInPrerequisiteState,
    `the cursor's read of ${schema}.${name} relied on a setting that has since changed`,
    { hint: 'Open the cursor after the SET.' },
  );
}
