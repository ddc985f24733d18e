import type { ReadContext, ScanRequest, Sink } from '../../../catalog/read.js';
import { isList } from '../../../catalog/values/stored.js';
import { decoderFor } from '../decode/decoder.js';
import type { IndexTable } from '../index-table.js';
import type { Layout } from '../layout.js';
import { type Recheck, recheckFor } from '../pushdown/filter.js';
import { everything } from '../query.js';
import { identityOf } from '../response.js';
import { versionText } from '../write/version.js';
import type { Document, Search } from './pager.js';

const bestPageSize = 5000;
/** About 10 MB of JSON. */
const vectorElementsPerPage = 1_000_000;

export function pageSizeOf(table: IndexTable, cap: ReadContext['pageSize']): number {
  return Math.min(cap ?? Infinity, bestPageSize, table.limits.resultWindow);
}

/** The way from documents to the pages that a request asked for. */
export class Delivery {
  private readonly recheck: Recheck;

  /** `helpers` are columns that the read needs for itself. */
  constructor(
    private readonly table: IndexTable,
    private readonly request: ScanRequest,
    helpers: readonly string[],
    private readonly sink: Sink,
  ) {
    const { filter, columns } = request;
    this.recheck = recheckFor(filter, [...columns, ...new Set(helpers.filter((name) => !columns.includes(name)))]);
  }

  /** Documents that come with their vectors are large, and so come fewer to a page. */
  pageSize(cap: ReadContext['pageSize']): number {
    const { table } = this;
    const { layout } = table.watch;
    if (layout.vectorLengths.size === 0) return pageSizeOf(table, cap);
    const { _source: fetched } = this.search(layout, { query: everything, sort: [], tieBreaker: '_doc' }).decoder(
      [],
    ).projection;
    const isFetched = (path: string): boolean =>
      isList(fetched) ? fetched.some((each) => `${path}.`.startsWith(`${each}.`)) : fetched === true;
    const elements = [...layout.vectorLengths].reduce((sum, [path, length]) => sum + (isFetched(path) ? length : 0), 0);
    return Math.min(pageSizeOf(table, cap), Math.ceil(vectorElementsPerPage / elements));
  }

  search(layout: Layout, parts: Pick<Search, 'query' | 'sort' | 'tieBreaker'>): Search {
    return {
      ...parts,
      fieldBytes: this.table.statistics.fieldBytes,
      resultWindow: this.table.limits.resultWindow,
      decoder: (careful) => {
        const decoder = decoderFor(this.table, this.recheck.columns, layout, careful, this.request.marksMisfits);
        if (!this.request.versioned) return decoder;
        return { ...decoder, projection: { ...decoder.projection, _source: true, seq_no_primary_term: true } };
      },
    };
  }

  valueOf({ row }: Document, column: string): string | null {
    return row[this.recheck.columns.indexOf(column)] ?? null;
  }

  /** Delivers those that pass the filter, and says how many. */
  deliver(documents: readonly Document[]): number {
    const { columns, identify, versioned } = this.request;
    const passing = documents.filter(({ row }) => this.recheck.test(row));
    if (passing.length === 0) return 0;
    const rows = passing.map(({ row, hit }) => {
      const shown = row.length === columns.length ? row : row.slice(0, columns.length);
      return versioned ? [...shown, versionText(hit)] : shown;
    });
    this.sink(identify ? { rows, ids: passing.map(({ hit }) => identityOf(hit)) } : { rows });
    return rows.length;
  }
}
