import type { PlacedColumn } from '../../../catalog/columns.js';
import type { Stored } from '../../../catalog/values/stored.js';
import { TimeForms } from '../../time-forms.js';
import { leavesOf, valueAt } from '../decode/source-path.js';
import type { Hit } from '../response.js';

/** How a column's strings spell times. A keyword sorts as text, so a new time must be spelled alike. */
export interface TimeUsage {
  /** Of a text column that holds times. */
  readonly forms?: TimeForms | undefined;
  /** Of a timestamp or date column. */
  readonly example?: string | undefined;
}

/** Undefined if there is no string to go by. */
export function timeUsageOf({ type }: PlacedColumn, values: readonly Stored[]): TimeUsage | undefined {
  const texts = values.filter((value) => typeof value === 'string');
  if (texts.length === 0) return undefined;
  return type === 'text' ? { forms: TimeForms.of(texts) } : { example: texts.find((text) => text !== '') };
}

/** By the name of the column. */
export function sampleTimeUsage(columns: readonly PlacedColumn[], sample: readonly Hit[]): Map<string, TimeUsage> {
  const candidates = columns.filter(({ type }) => ['text', 'timestamptz', 'date'].includes(type));
  return new Map(
    candidates.flatMap((column) => {
      const values = sample.flatMap(({ _source = {} }) => leavesOf(valueAt(_source, column.path)));
      const usage = timeUsageOf(column, values);
      return usage ? [[column.name, usage]] : [];
    }),
  );
}
