import { SqlState } from '../../../catalog/errors.js';
import type { Value } from '../../../catalog/table.js';
import { type Stored, spellingOf } from '../../../catalog/values/stored.js';
import { type EpochFormat, epochOf } from '../../../catalog/values/time.js';
import { Unfit } from '../../../catalog/write-errors.js';
import { defaultFormat, plainDateReader } from '../decode/dates.js';
import type { Property } from '../mapping/mapping.js';

interface Format {
  /** Writes a canonical timestamp. Undefined if a part of it would be lost. */
  render(timestamp: Value): string | number | undefined;
  /** Whether it may read text that was meant for a format after it. */
  mayRead(text: string): boolean;
  readonly isEpoch?: boolean;
}

const namedPatterns = new Map([
  ['date', 'yyyy-MM-dd'],
  ['year_month_day', 'yyyy-MM-dd'],
  ['year_month', 'yyyy-MM'],
  ['year', 'yyyy'],
  ['date_time', "yyyy-MM-dd'T'HH:mm:ss.SSSX"],
  ['date_time_no_millis', "yyyy-MM-dd'T'HH:mm:ssX"],
  ['date_hour', "yyyy-MM-dd'T'HH"],
  ['date_hour_minute', "yyyy-MM-dd'T'HH:mm"],
  ['date_hour_minute_second', "yyyy-MM-dd'T'HH:mm:ss"],
  ['date_hour_minute_second_millis', "yyyy-MM-dd'T'HH:mm:ss.SSS"],
  ['date_hour_minute_second_fraction', "yyyy-MM-dd'T'HH:mm:ss.SSS"],
  ['basic_date', 'yyyyMMdd'],
  ['basic_date_time', "yyyyMMdd'T'HHmmss.SSSX"],
  ['basic_date_time_no_millis', "yyyyMMdd'T'HHmmssX"],
]);

/** Where each field of a pattern stands in a canonical timestamp. */
const places = new Map(Object.entries({ yyyy: 0, uuuu: 0, MM: 5, dd: 8, HH: 11, mm: 14, ss: 17 }));
const fractionPlace = 20;
const utcOffsets = new Map(Object.entries({ X: 'Z', XX: 'Z', XXX: 'Z', Z: '+0000', ZZ: '+0000', ZZZ: '+0000' }));
/** What a field that a pattern lacks is read as. */
const origin = '1970-01-01T00:00:00.000000Z';

const unknown: Format = { render: () => undefined, mayRead: () => true };

/** A timestamp in ISO 8601, without the zero microseconds that most programs leave out. */
export function isoText(timestamp: Value): string {
  return timestamp.endsWith('000Z') ? `${timestamp.slice(0, 23)}Z` : timestamp;
}

/** A timestamp as an epoch number. A fraction goes as text, since OpenSearch would pass a number through a double. */
export function epochValue(timestamp: Value, unit: EpochFormat): string | number | undefined {
  const number = epochOf(timestamp, unit);
  return number === undefined || number.includes('.') ? number : Number(number);
}

/** Writes a canonical timestamp in the first of a field's formats that holds it, or as a number if it replaces one. */
export function dateWriter(property: Property): (timestamp: Value, previous: Stored | undefined) => Stored {
  const { type, format: names = defaultFormat } = property;
  const formats = names.split('||').map((name) => formatNamed(name, property));
  const epochsFirst = formats.toSorted((left, right) => Number(right.isEpoch ?? 0) - Number(left.isEpoch ?? 0));

  return (timestamp, previous) => {
    if (type === 'date_nanos' && (timestamp < origin || timestamp > '2262-04-11T23:47:16.854775Z')) {
      throw new Unfit(
        `a date_nanos field cannot hold ${timestamp}`,
        'It runs from 1970 to April 2262.',
        SqlState.datetimeOverflow,
      );
    }
    const wasEpoch = previous !== undefined && /^-?[\d.]{5,}$/.test(spellingOf(previous) ?? '');
    for (const format of wasEpoch ? epochsFirst : formats) {
      const value = format.render(timestamp);
      const earlier = formats.slice(0, formats.indexOf(format));
      if (value === undefined || earlier.some((other) => other.mayRead(String(value)))) continue;
      return format.isEpoch && wasEpoch && typeof previous === 'string' ? String(value) : value;
    }
    throw new Unfit(
      `${timestamp} cannot be written exactly in the format ${names}`,
      formats.includes(unknown)
        ? 'pgspan writes ISO 8601, epoch numbers and numeric patterns. For others, declare the column as text.'
        : 'Round the value with date_trunc.',
      SqlState.datetimeOverflow,
    );
  };
}

function formatNamed(name: string, property: Property): Format {
  if (name === 'epoch_millis' || name === 'epoch_second') {
    return epochFormat(name === 'epoch_second' ? 'epoch_seconds' : name, property);
  }
  if (/^(?:strict_)?date_optional_time(?:_nanos)?$/.test(name)) {
    const year = name.startsWith('strict_') ? /^-?\d{4}(?:[-T]\S*)?$/ : /^-?\d{1,10}(?:[-T]\S*)?$/;
    return { render: isoText, mayRead: (text) => year.test(text) };
  }
  return patternFormat(namedPatterns.get(name.replace(/^strict_/, '')) ?? name);
}

function epochFormat(unit: EpochFormat, property: Property): Format {
  const readPlain = plainDateReader([property]);
  return {
    isEpoch: true,
    mayRead: (text) => /^-?[\d.]+$/.test(text),
    render(timestamp) {
      const value = epochValue(timestamp, unit);
      if (typeof value !== 'string') return value;
      // OpenSearch's own reading ends at the millisecond, and versions differ on fractions before 1970.
      const survives = readPlain?.(value) === timestamp || (timestamp.endsWith('000Z') && timestamp >= origin);
      return survives ? value : undefined;
    },
  };
}

/** A Java pattern of fixed-width numbers. */
function patternFormat(pattern: string): Format {
  const parts: ((timestamp: Value) => string)[] = [];
  const kept = new Set<number>();
  for (const [token, letter] of pattern.matchAll(/'[^']+'|([a-z])\1*|./gi)) {
    const isFraction = letter === 'S' && (token.length <= 3 || /:ss[.,]S/.test(pattern));
    const place = isFraction ? fractionPlace : places.get(token);
    if (place === undefined) {
      const text = letter ? utcOffsets.get(token) : token.replaceAll("'", '');
      if (!text || /[[\]]/.test(token)) return unknown;
      parts.push(() => text);
    } else {
      const end = Math.min(place + token.length, origin.length - 1);
      for (let at = place; at < end; at++) kept.add(at);
      parts.push((timestamp) => timestamp.slice(place, end).padEnd(token.length, '0'));
    }
  }
  if (!kept.has(0)) return unknown;

  const spell = (timestamp: Value): string => parts.map((part) => part(timestamp)).join('');
  const shapeOf = (text: string): string => text.replace(/\d+/g, (digits) => (digits.length > 10 ? '00' : '0'));
  const lost = [...origin].flatMap((_, at) => (kept.has(at) ? [] : [at]));
  return {
    render: (timestamp) => (lost.every((at) => timestamp[at] === origin[at]) ? spell(timestamp) : undefined),
    mayRead: (text) => shapeOf(text) === shapeOf(spell(origin)),
  };
}
