import { chunks } from '../sandbox/fixture.js';
import type { Condition, Item } from './access.js';
import type { Reader } from './reader.js';

/** Reads all that a statement needs. Working out the answer from those records is not timed. */
export type Program = (reader: Reader) => Promise<unknown>;

/** How the published algorithm sees a statement. */
export interface PublishedPlan {
  /** The first table in FROM. */
  readonly first: string;
  readonly where?: readonly Condition[];
  /** Its partition keys, where the statement lists them. */
  readonly keys?: readonly [column: string, rows: readonly Item[]];
  /** Set for a plain SELECT with LIMIT, which one batch of rows satisfies. */
  readonly stopsEarly?: boolean;
  /** Each table that is joined by its whole key, the join column, and the table that supplies it. */
  readonly lookups?: readonly (readonly [table: string, column: string, from: string])[];
}

export interface Programs {
  readonly published: PublishedPlan;
  readonly handWritten: Program;
}

const rowsPerLookup = 100;

export const wholeRead: Program = (reader) => Promise.all(reader.tables.map(({ name }) => reader.read(name)));

/**
 * One request at a time: the first table under its filter, then one unfiltered lookup for each 100 rows. A table that
 * has a sort key, is not joined by its key or stands in a subquery is read whole.
 */
export function published({ first, where, keys, stopsEarly, lookups = [] }: PublishedPlan): Program {
  return async (reader) => {
    const limit = stopsEarly ? rowsPerLookup : undefined;
    const driving = keys ? reader.lookUp(first, ...keys) : reader.read(first, { where, limit, segments: 1 });
    const read = new Map([[first, await driving]]);
    const lookedUp = new Set([first, ...lookups.map(([table]) => table)]);
    for (const { name } of reader.tables) {
      if (!lookedUp.has(name)) read.set(name, await reader.read(name, { segments: 1 }));
    }
    for (const [table, column, from] of lookups) {
      const pages: Item[][] = [];
      for (const rows of chunks(read.get(from) ?? [], rowsPerLookup))
        pages.push(await reader.lookUp(table, column, rows));
      read.set(table, pages.flat());
    }
  };
}

/** Scans one table and, while that goes on, looks up in another each key that it has not met before. */
export async function scanAndLookUp(
  reader: Reader,
  [scanned, where]: readonly [table: string, where?: readonly Condition[]],
  [table, column]: readonly [table: string, column: string],
): Promise<Item[]> {
  const seen = new Set<unknown>();
  const lookups: Promise<Item[]>[] = [];
  const onPage = (items: Item[]): void => {
    const unseen = items.filter((item) => !seen.has(item[column]) && seen.add(item[column]));
    lookups.push(reader.lookUp(table, column, unseen));
  };
  await reader.read(scanned, { where, onPage });
  return (await Promise.all(lookups)).flat();
}

export interface Query extends Programs {
  readonly name: string;
  readonly sql: string;
}
