import type { PlacedColumn } from '../../../catalog/columns.js';
import type { Widenings } from '../../../catalog/retyping.js';
import type { Stored } from '../../../catalog/values/stored.js';
import { TimeForms } from '../../time-forms.js';

/** What discovery has found out about an index, alias, data stream or pattern, apart from its mappings. */
export interface TableModel {
  readonly schema: string;
  readonly name: string;
  /** The name that requests use. */
  readonly target: string;
  readonly columns: readonly PlacedColumn[];
  readonly limits: IndexLimits;
  readonly statistics: Statistics;
  readonly widenings: Widenings;
  column(name: string): PlacedColumn;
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
