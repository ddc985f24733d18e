import type { GroupKey, TimeUnit } from '../../../catalog/read.js';
import type { Value } from '../../../catalog/table.js';
import { dateOf } from '../../../catalog/values/convert.js';
import { type Stored, type StoredObject, spellingOf } from '../../../catalog/values/stored.js';
import { timestampAt } from '../../../catalog/values/time.js';
import { everything } from '../dsl/query.js';
import type { Operand } from '../pushdown/allow-list.js';
import type { Audit } from '../pushdown/audits.js';

/** One source of a composite aggregation. */
export interface Grouping {
  readonly source: StoredObject;
  readonly audits: readonly Audit[];
  /** Undefined for a key that may not be what Postgres would make of the documents. */
  value(key: NonNullable<Stored>): Value | undefined;
}

const hourMs = 3_600_000;

export function groupingFor({ truncate }: GroupKey, operand: Operand): Grouping | undefined {
  const { field } = operand;
  if (truncate)
    return operand.type === 'timestamptz' ? truncation(field.name, truncate.unit, truncate.timeZone) : undefined;
  // These types round several values of `_source` to one key.
  if (
    field.type === 'date_nanos' ||
    (field.kind === 'float' && (field.type !== 'double' || operand.type === 'numeric'))
  ) {
    return undefined;
  }
  const holds = field.kind === 'date' ? 'millis' : 'integers';
  return {
    source: { terms: { field: field.name, missing_bucket: true } },
    audits:
      field.kind === 'date' || field.kind === 'integer' ? [{ kind: 'source', among: everything, field, holds }] : [],
    // Postgres has one group for the two zeros.
    value: (key) => (spellingOf(key) === '-0.0' && field.kind === 'float' ? undefined : indexedValue(key, operand)),
  };
}

const integerLimits: Partial<Record<Operand['type'], number>> = { smallint: 2 ** 15, integer: 2 ** 31 };

/** The column's value for one that the index holds. Undefined where reading the document would say something else. */
export function indexedValue(indexed: NonNullable<Stored>, { field, type }: Operand): Value | undefined {
  const text = spellingOf(indexed) ?? String(indexed);
  switch (field.kind) {
    case 'keyword':
    case 'text':
      // Half of a surrogate pair is indexed as U+FFFD.
      return text.includes('\0') || text.includes('\ufffd') ? undefined : text;
    case 'boolean':
      return String(text === 'true' || Number(text) === 1);
    case 'integer': {
      if (Math.abs(Number(text) + 0.5) > (integerLimits[type] ?? Infinity)) return undefined;
      if (/^-?\d+$/.test(text)) return text;
      // A metric is a double.
      return Number.isSafeInteger(Number(text)) ? String(Number(text)) : undefined;
    }
    case 'float': {
      const number = field.type === 'float' ? shortestFloat(Number(text)) : Number(text);
      return Object.is(number, -0) ? '-0' : String(number);
    }
    case 'date':
      return type === 'date' ? dateOf(timestampAt(Number(text))) : timestampAt(Number(text));
  }
}

/** The decimal that was most likely written for a float: 19.99 for 19.989999771118164. */
function shortestFloat(float: number): number {
  const candidates = Array.from({ length: 9 }, (_, at) => Number(float.toPrecision(at + 1)));
  return float === 0 ? float : (candidates.find((candidate) => Math.fround(candidate) === float) ?? float);
}

function truncation(field: string, unit: TimeUnit, timeZone: string): Grouping | undefined {
  const isUtc = /^(?:etc\/)?(?:utc|gmt)$/i.test(timeZone);
  const offsetAt = isUtc ? (): number => 0 : offsetsOf(timeZone);
  if (!offsetAt) return undefined;
  const isWithinDay = unit === 'second' || unit === 'minute' || unit === 'hour';

  return {
    source: {
      date_histogram: { field, calendar_interval: unit, time_zone: isUtc ? 'UTC' : timeZone, missing_bucket: true },
    },
    audits: [],
    value(key) {
      const millis = Number(spellingOf(key));
      const timestamp = timestampAt(millis);
      // Zones' histories before 1970 differ between the databases of Java and Postgres.
      if (timestamp === undefined || (millis < 0 && !isUtc)) return undefined;
      // The two also part ways where a clock change repeats or skips a bucket's start, or moves it by half an hour.
      const change = offsetAt(millis + hourMs * 1.5) - offsetAt(millis - hourMs * 1.5);
      return (isWithinDay ? change % hourMs : change) === 0 ? timestamp : undefined;
    },
  };
}

/**
 * A zone's offset at any time. Only for names such as Europe/Oslo: to Postgres, `+05` is five hours west, and `EST` an
 * abbreviation.
 */
function offsetsOf(timeZone: string): ((millis: number) => number) | undefined {
  if (!/^[A-Za-z]+\/[\w/+-]+$/.test(timeZone)) return undefined;
  try {
    const format = new Intl.DateTimeFormat('en', { timeZone, timeZoneName: 'longOffset' });
    return (millis) => {
      const [, sign = '+', hours = 0, minutes = 0] = /GMT([+-])(\d\d):(\d\d)/.exec(format.format(millis)) ?? [];
      return Number(`${sign}60000`) * (Number(hours) * 60 + Number(minutes));
    };
  } catch {
    return undefined;
  }
}
