import type { PlacedColumn } from '../../../catalog/columns.js';
import { SqlError, SqlState } from '../../../catalog/errors.js';
import type { Widenings } from '../../../catalog/retyping.js';
import type { Stored } from '../../../catalog/values/stored.js';
import { TimeForms } from '../../time-forms.js';

/** The part of a table's model that is plain data. */
export type ModelData = Pick<TableModel, 'schema' | 'name' | 'columns' | 'limits' | 'statistics'>;

/** What discovery has found out about an index, alias, data stream or pattern, apart from its mappings. */
export class TableModel {
  readonly schema: string;
  readonly name: string;
  readonly columns: readonly PlacedColumn[];
  readonly limits: IndexLimits;
  readonly statistics: Statistics;
  private readonly byName: ReadonlyMap<string, PlacedColumn>;

  constructor(
    model: ModelData,
    readonly widenings: Widenings,
  ) {
    ({ schema: this.schema, name: this.name, columns: this.columns } = model);
    ({ limits: this.limits, statistics: this.statistics } = model);
    this.byName = new Map(this.columns.map((column) => [column.name, column]));
  }

  column(name: string): PlacedColumn {
    const column = this.byName.get(name);
    if (!column) throw new SqlError(SqlState.undefinedColumn, `${this.schema}.${this.name} has no column "${name}"`);
    return column;
  }
}

/** The strictest settings among a table's indexes. */
export interface IndexLimits {
  readonly resultWindow: number;
  readonly termsCount: number;
  readonly slices: number;
  /** The number of shards in all the indexes together. */
  readonly shards: number;
  /** The k-NN settings of each index whose settings could be read. */
  readonly knn: ReadonlyMap<string, KnnSettings>;
}

export interface KnnSettings {
  readonly enabled: boolean;
  /** The engine of a field whose mapping names none. */
  readonly engine: string;
  readonly space: string | undefined;
}

export interface Statistics {
  readonly documents: number;
  /** Estimates of how many different values a column holds. */
  readonly distinct: ReadonlyMap<string, number>;
  /** The mean size of each top-level member of `_source` in the sample, and of each vector field. */
  readonly fieldBytes?: ReadonlyMap<string, number>;
  /** How each column spells times, which only writes need. */
  readonly times?: ReadonlyMap<string, TimeUsage>;
}

/** How a column's strings spell times. A keyword sorts as text, so a new time must be spelled alike. */
export interface TimeUsage {
  /** Set for a text column that holds times. */
  readonly forms?: TimeForms | undefined;
  /** A stored value of a timestamp or date column. */
  readonly example?: string | undefined;
}

/** How these values of a column spell times. Undefined if none is a string. */
export function timeUsageOf({ type }: PlacedColumn, values: readonly Stored[]): TimeUsage | undefined {
  const texts = values.filter((value) => typeof value === 'string');
  if (texts.length === 0) return undefined;
  return type === 'text' ? { forms: TimeForms.of(texts) } : { example: texts.find((text) => text !== '') };
}
