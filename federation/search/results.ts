import type { Caller, Wanted } from '../../catalog/functions.js';
import type { Reader } from '../../catalog/read.js';
import type { Match, MatchReader } from '../../catalog/search.js';
import type { Column, Row, ScalarType, Value } from '../../catalog/table.js';

/** How matches become the rows of a function. */

export interface MatchColumn<Each> extends Column {
  read(match: Each): Value | undefined;
}

export function column<Each>(name: string, type: ScalarType, read: MatchColumn<Each>['read']): MatchColumn<Each> {
  return { name, type, array: false, read };
}

/** The columns of every search, with a function's own between `score` and `index`. */
export function columnsAround<Each extends Match>(...own: MatchColumn<Each>[]): MatchColumn<Each>[] {
  return [
    column('id', 'text', ({ id }) => id),
    column('score', 'double precision', ({ score }) => String(score)),
    ...own,
    column('index', 'text', ({ index }) => index),
    column('routing', 'text', ({ routing }) => routing),
  ];
}

export function rowSink<Each>(
  columns: readonly MatchColumn<Each>[],
  wanted: Wanted,
  sink: (rows: readonly Row[]) => void,
): (matches: readonly Each[]) => void {
  const shown = wanted.columns.map((name) => columns.find((each) => each.name === name));
  return (matches) => sink(matches.map((match) => shown.map((each) => each?.read(match) ?? null)));
}

export function withDepthNotice(reader: MatchReader, caller: Caller): Reader {
  let isGiven = false;
  const ranOut = (): void => {
    const depth = reader.cutAt?.();
    if (depth === undefined || isGiven) return;
    isGiven = true;
    caller.notice(
      `the page goes past the end of a list that a pagination_depth of ${depth} cut short`,
      'Raise pagination_depth, and start again from the first page, as it changes scores and ranks.',
    );
  };
  return { advance: (rows) => reader.advance(rows), close: () => reader.close(), ...(reader.cutAt && { ranOut }) };
}

/** As for Postgres's strict functions, a NULL source or query gives no rows. */
export const noSearch = {
  plan: { path: 'No search, as an argument is NULL', rows: 0, records: 0, requests: 0, readUnits: 0 },
  reader: { advance: async () => false, close: async () => {} },
} as const;
