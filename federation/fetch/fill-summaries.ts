import { isDenial } from '../../catalog/errors.js';
import type { ReadChoice } from '../plan/choices.js';
import { admit } from './admission.js';
import type { Feed } from './feed.js';
import type { ReadReport } from './reading.js';
import type { Run } from './run.js';
import { Tally } from './tally.js';

type SummaryChoice = ReadChoice & { readonly kind: 'aggregate' };

export interface SummaryReport extends ReadReport {
  readonly choice: SummaryChoice;
  /** What ends the list of measures in each of its rows. */
  readonly tag: string;
  /** False if rows must be read after all. */
  readonly isExact: boolean;
}

/** Adds a row for each group: its keys among `columns`, then its measures and the tag. Resolves to whether they are exact. */
async function fill(
  choice: SummaryChoice,
  tag: string,
  columns: readonly string[],
  feed: Feed,
  run: Run,
): Promise<SummaryReport> {
  const { reference, request, access } = choice;
  const { groups, measures } = request;
  const places = columns.map((name) => groups.findIndex(({ column }) => column === name));
  const rowCount = measures.findIndex(({ kind }) => kind === 'rows');
  const tally = new Tally();
  let rows = 0;
  const sink = run.sink((page) => {
    const inhabited = groups.length > 0 ? page.rows : page.rows.filter((row) => row[rowCount] !== '0');
    rows += inhabited.length;
    feed.add({
      rows: inhabited.map((row) => [
        ...places.map((place) => row[place] ?? null),
        JSON.stringify([...row.slice(groups.length), tag]),
      ]),
    });
  });
  const exact = await reference.table.source.aggregates
    ?.read(access, run.context(access, tally), sink)
    .catch((error: unknown) => (isDenial(error) ? false : Promise.reject(error)));
  return {
    choice,
    keysFrom: [],
    tally,
    rows,
    tag,
    isExact: exact === true,
  };
}

/** The summaries of one table share its feed, so all of them are used or none. */
async function fillTable(choices: readonly [SummaryChoice, ...SummaryChoice[]], run: Run): Promise<SummaryReport[]> {
  const columns = [...new Set(choices.flatMap(({ request }) => request.groups.map(({ column }) => column)))];
  const feed = run.newFeed(choices[0].reference.table, columns);
  const reports = await Promise.all(choices.map((choice, index) => fill(choice, String(index), columns, feed, run)));
  if (reports.some(({ isExact }) => !isExact)) {
    return reports.map((report) => ({
      ...report,
      isExact: false,
      remark: 'not exact for this data, so rows were read',
    }));
  }
  run.usePlanned(feed);
  return reports;
}

export async function fillSummaries(choices: readonly SummaryChoice[], run: Run): Promise<SummaryReport[]> {
  await Promise.all(choices.map((choice) => admit(choice, false, run)));
  const byTable = new Map<number, [SummaryChoice, ...SummaryChoice[]]>();
  for (const choice of choices) {
    const { device } = choice.reference.table;
    byTable.set(device, [choice, ...(byTable.get(device) ?? [])]);
  }
  return (await Promise.all(Array.from(byTable.values(), (group) => fillTable(group, run)))).flat();
}
