import { isDenial } from '../../catalog/errors.js';
import type { Page } from '../../catalog/read.js';
import type { ReadChoice } from '../plan/choices.js';
import type { StoreTable } from '../plan/plan-tree.js';
import type { Feed } from './feed.js';
import { preflight } from './preflight.js';
import type { FetchScope } from './scope.js';
import type { ReadReport } from './table-read.js';
import { Tally } from './tally.js';

/** Aggregate pushdown: has the stores group and aggregate, and puts a row for each group into the table's feed. */

type AggregateChoice = ReadChoice & { readonly kind: 'aggregate' };

export interface AggregateReport extends ReadReport {
  readonly choice: AggregateChoice;
  /** What ends the list of measures in each of its rows. */
  readonly tag: string;
  /** False if rows must be read after all. */
  readonly isExact: boolean;
}

export async function readAggregates(
  choices: readonly AggregateChoice[],
  scope: FetchScope,
): Promise<AggregateReport[]> {
  await Promise.all(choices.map((choice) => preflight(choice, false, scope)));
  const tables = new Map(choices.map(({ reference: { table } }) => [table.device, table]));
  return (await Promise.all(Array.from(tables.values(), (table) => readOfTable(table, choices, scope)))).flat();
}

/** The aggregates of one table share its feed, so all of them are used or none. */
async function readOfTable(
  table: StoreTable,
  all: readonly AggregateChoice[],
  scope: FetchScope,
): Promise<AggregateReport[]> {
  const choices = all.filter(({ reference }) => reference.table.device === table.device);
  const columns = [...new Set(choices.flatMap(({ access }) => access.request.groups.map(({ column }) => column)))];
  const feed = scope.newFeed(table, columns);
  const reports = await Promise.all(choices.map((choice, at) => readGroups(choice, String(at), columns, feed, scope)));
  if (reports.some(({ isExact }) => !isExact))
    return reports.map((report) => ({
      ...report,
      isExact: false,
      remark: 'not exact for this data, so rows were read',
    }));
  scope.usePlanned(feed);
  return reports;
}

/** A group's row has its keys among `columns`, and then its measures and the tag as one JSON list. */
async function readGroups(
  choice: AggregateChoice,
  tag: string,
  columns: readonly string[],
  feed: Feed,
  scope: FetchScope,
): Promise<AggregateReport> {
  const { reference, access } = choice;
  const { groups, measures } = access.request;
  const places = columns.map((name) => groups.findIndex(({ column }) => column === name));
  const rowCount = measures.findIndex(({ kind }) => kind === 'rows');
  const tally = new Tally();
  let rows = 0;
  const take = (page: Page): void => {
    const inhabited = groups.length > 0 ? page.rows : page.rows.filter((row) => row[rowCount] !== '0');
    rows += inhabited.length;
    feed.add({
      rows: inhabited.map((row) => [
        ...places.map((place) => row[place] ?? null),
        JSON.stringify([...row.slice(groups.length), tag]),
      ]),
    });
  };
  const isExact = await reference.table.source.aggregates
    ?.read(access, scope.context(access, tally), scope.sink(take))
    .catch((error: unknown) => (isDenial(error) ? false : Promise.reject(error)));
  return { choice, keysFrom: [], tally, rows, tag, isExact: isExact === true };
}
