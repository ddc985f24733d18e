import type { Value } from '../../../catalog/table.js';
import { canonicalDecimal } from '../../../catalog/values/decimal.js';
import { ExactNumber, type Stored, spellingOf } from '../../../catalog/values/stored.js';
import { timestampFromEpoch, timestampFromIso } from '../../../catalog/values/time.js';
import type { Property } from '../mapping/mapping.js';

export const defaultFormat = 'strict_date_optional_time||epoch_millis';
const plainFormat = /^(strict_date_optional_time(?:_nanos)?)?(?:(?:^|\|\|)epoch_(millis|second))?$/;

/** Reads a stored date as a timestamp. Undefined for a value that only OpenSearch can read. */
type DateReader = (value: Stored) => Value | undefined;

/**
 * Reads the commonest formats, ISO 8601 and epoch numbers. Undefined for the hundred others, and for indexes that
 * disagree: the search then asks OpenSearch for its own reading.
 */
export function plainDateReader(properties: readonly Property[]): DateReader | undefined {
  const formats = new Set(properties.map(({ format = defaultFormat }) => format));
  const [matched, iso, unit] = plainFormat.exec(formats.size === 1 ? [...formats].join() : '?') ?? [];
  if (!matched) return undefined;

  return (value) => {
    const text = (value instanceof ExactNumber ? canonicalDecimal(value.text) : spellingOf(value)) ?? '';
    if (text[4] === '-') return iso ? timestampFromIso(withinMillisecond(text)) : undefined;
    // Where ISO comes first, four digits are a year.
    if (!unit || !(iso ? /^\d{5,}(?:\.\d+)?$/ : /^\d+(?:\.\d+)?$/).test(text)) return undefined;
    return unit === 'second'
      ? timestampFromEpoch(withinMillisecond(text), 'epoch_seconds')
      : timestampFromEpoch(text.replace(/(\.999)\d+/, '$1'), 'epoch_millis');
  };
}

/** OpenSearch's reading of a value, with the digits past the millisecond that a `date` field drops. */
export function restoredDate(reading: Stored, stored: Stored): Value | undefined {
  const text = spellingOf(reading) ?? '';
  const [, millis, rest] = /(?::\d\d|\d{6})[.,](\d{3})(\d{1,6})/.exec(spellingOf(stored) ?? '') ?? [];
  return timestampFromIso(withinMillisecond(text.endsWith(`.${millis}Z`) ? `${text.slice(0, -1)}${rest}Z` : text));
}

/** Nanoseconds round to microseconds, but never into the next millisecond, so that the index always has the right one. */
function withinMillisecond(text: string): string {
  return text.includes('999') ? text.replace(/([.,]\d{3}999)\d+/, '$1') : text;
}
