import type { ReadContext, ScanRequest, Sink } from '../../../catalog/read.js';
import { isList } from '../../../catalog/values/stored.js';
import { decoderFor } from '../decode/decoder.js';
import { identityOf, versionText } from '../dsl/response.js';
import type { Layout } from '../mapping/layout.js';
import { type Recheck, recheckFor } from '../pushdown/filter.js';
import type { IndexTable } from '../watch/index-table.js';
import { type Document, type PagedSearch, pageSizeOf } from './pager.js';

/** So many elements of vectors are about 10 MB of JSON. */
const vectorElementsPerPage = 1_000_000;

/** Decodes documents, tests them against the filter again, and delivers the rows that a request asked for. */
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
    const { _source: fetched } = this.decoderIn(layout)([]).projection;
    const isFetched = (path: string): boolean =>
      isList(fetched) ? fetched.some((each) => `${path}.`.startsWith(`${each}.`)) : fetched === true;
    const elements = [...layout.vectorLengths].reduce((sum, [path, length]) => sum + (isFetched(path) ? length : 0), 0);
    return Math.min(pageSizeOf(table, cap), Math.ceil(vectorElementsPerPage / elements));
  }

  decoderIn(layout: Layout): PagedSearch['decoder'] {
    return (careful) => {
      const decoder = decoderFor(this.table, this.recheck.columns, layout, careful, this.request.marksMisfits);
      if (!this.request.versioned) return decoder;
      return { ...decoder, projection: { ...decoder.projection, _source: true, seq_no_primary_term: true } };
    };
  }

  valueOf({ row }: Document, column: string): string | null {
    return row[this.recheck.columns.indexOf(column)] ?? null;
  }

  /** Delivers the documents that pass the filter, and says how many. */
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
