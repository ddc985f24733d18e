import type { PlacedColumn } from '../../catalog/columns.js';
import { SqlError, SqlState } from '../../catalog/errors.js';
import type { Cluster } from './cluster.js';
import type { Layout } from './layout.js';
import { LayoutWatch } from './layout-watch.js';

/** The strictest settings among a table's indexes. */
export interface Limits {
  readonly resultWindow: number;
  readonly termsCount: number;
}

export interface Statistics {
  readonly documents: number;
  /** Estimates of how many different values a column holds. */
  readonly distinct: ReadonlyMap<string, number>;
}

/** All that discovery learned about an index, alias, data stream or pattern. */
export class IndexTable {
  readonly watch: LayoutWatch;
  /** What requests name. */
  readonly target: string;
  private readonly byName: ReadonlyMap<string, PlacedColumn>;

  constructor(
    readonly cluster: Cluster,
    readonly schema: string,
    readonly name: string,
    readonly columns: readonly PlacedColumn[],
    layout: Layout,
    readonly limits: Limits,
    readonly statistics: Statistics,
  ) {
    this.watch = new LayoutWatch(cluster, layout);
    this.target = layout.target;
    this.byName = new Map(columns.map((column) => [column.name, column]));
  }

  column(name: string): PlacedColumn {
    const column = this.byName.get(name);
    if (!column) throw new SqlError(SqlState.undefinedColumn, `${this.schema}.${this.name} has no column "${name}"`);
    return column;
  }
}
