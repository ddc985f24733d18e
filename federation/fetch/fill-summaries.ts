import { isDenial } from '../../catalog/errors.js';
import type { Node } from '../plan/nodes.js';
import type { Option } from '../plan/options.js';
import { withRows } from '../plan/plan-nodes.js';
import { readingTag } from '../plan/summaries.js';
import { admit } from './admission.js';
import type { Feed } from './feed.js';
import type { ReadReport } from './reading.js';
import type { Run } from './run.js';
import { Tally } from './tally.js';

type SummaryOption = Option & { readonly kind: 'summary' };

export interface SummaryReport extends ReadReport {
  readonly option: SummaryOption;
  /** The node to run over the feed. Undefined if rows must be read after all. */
  readonly replacement: Node | undefined;
}

/** Adds a row for each group: its keys among `columns`, then its measures and the tag. Resolves to whether they are exact. */
async function fill(
  option: SummaryOption,
  tag: string,
  columns: readonly string[],
  feed: Feed,
  run: Run,
): Promise<SummaryReport> {
  const { reference, request, access, summary } = option;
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
    option,
    keysFrom: [],
    tally,
    rows,
    replacement: exact ? withRows(readingTag(summary, tag), rows) : undefined,
  };
}

/** The summaries of one table share its feed, so all of them are used or none. */
async function fillTable(options: readonly [SummaryOption, ...SummaryOption[]], run: Run): Promise<SummaryReport[]> {
  const columns = [...new Set(options.flatMap(({ request }) => request.groups.map(({ column }) => column)))];
  const feed = run.newFeed(options[0].reference.table, columns);
  const reports = await Promise.all(options.map((option, index) => fill(option, String(index), columns, feed, run)));
  if (reports.some(({ replacement }) => !replacement)) {
    return reports.map((report) => ({
      ...report,
      replacement: undefined,
      remark: 'not exact for this data, so rows were read',
    }));
  }
  run.usePlanned(feed);
  return reports;
}

export async function fillSummaries(options: readonly SummaryOption[], run: Run): Promise<SummaryReport[]> {
  await Promise.all(options.map((option) => admit(option, false, run)));
  const byTable = new Map<number, [SummaryOption, ...SummaryOption[]]>();
  for (const option of options) {
    const { device } = option.reference.table;
    byTable.set(device, [option, ...(byTable.get(device) ?? [])]);
  }
  return (await Promise.all(Array.from(byTable.values(), (group) => fillTable(group, run)))).flat();
}
