import Big from 'big.js';
import type { TimeFormat } from '../declarations.js';
import type { Value } from '../table.js';
import { canonicalDecimal } from './decimal.js';

export type EpochFormat = Exclude<TimeFormat, 'iso'>;

const microsPerUnit: Record<EpochFormat, number> = { epoch_seconds: 1_000_000, epoch_millis: 1000 };
const firstMillis = Date.parse('0001-01-01T00:00:00Z');
const lastMillis = Date.parse('9999-12-31T23:59:59.999Z');

// Days past the 28th need the calendar, so they take the long way.
const plainUtc =
  /^[1-9]\d{3}-(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])T(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,6})?Z$/;
const iso =
  /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d)(?::(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)?)?(?:Z|([+-])([01]\d)(?::?([0-5]\d))?)?)?$/i;

/** The canonical timestamp so many microseconds after a whole millisecond. Undefined outside the years 1 to 9999. */
export function timestampAt(millis: number, micros = 0): Value | undefined {
  const carried = Math.floor(micros / 1000);
  const whole = millis + carried;
  if (!(whole >= firstMillis && whole <= lastMillis)) return undefined;
  return `${new Date(whole).toISOString().slice(0, -1)}${String(micros - carried * 1000).padStart(3, '0')}Z`;
}

/** The digits after a second's decimal point as microseconds, rounded as Postgres rounds them. */
function fractionMicros(digits: string): number {
  const micros = Number(`0.${digits}`) * 1e6;
  const rounded = Math.round(micros);
  return rounded - micros === 0.5 && rounded % 2 === 1 ? rounded - 1 : rounded;
}

/** An ISO 8601 date, with or without a time. No offset means UTC. */
export function timestampFromIso(text: string): Value | undefined {
  if (plainUtc.test(text)) return `${text.slice(0, 19)}.${text.slice(20, -1).padEnd(6, '0')}Z`;

  const [, day, hour = '00', minute = '00', second = '00', fraction = '', sign, offsetHours = 0, offsetMinutes = 0] =
    iso.exec(text) ?? [];
  const local = Date.parse(`${day}T${hour}:${minute}:${second}Z`);
  // Date.parse reads 30 February as a day in March.
  if (day === undefined || new Date(local).getUTCDate() !== Number(day.slice(8))) return undefined;
  const offset = (sign === '-' ? -60_000 : 60_000) * (Number(offsetHours) * 60 + Number(offsetMinutes));
  return timestampAt(local - offset, fractionMicros(fraction));
}

export function timestampFromEpoch(number: string, format: EpochFormat): Value | undefined {
  if (/^-?\d{1,15}$/.test(number)) return timestampAt(Number(number) * (microsPerUnit[format] / 1000));
  const decimal = canonicalDecimal(number);
  if (decimal === undefined) return undefined;
  const micros = new Big(decimal).times(microsPerUnit[format]).round(0, Big.roundHalfEven);
  const rest = micros.mod(1000);
  return timestampAt(micros.minus(rest).div(1000).toNumber(), rest.toNumber());
}

/** Microseconds since 1970 of a canonical timestamp or date. Undefined outside the years 1 to 9999. */
export function epochMicros(value: Value): bigint | undefined {
  const timestamp = timestampFromIso(value);
  if (timestamp === undefined) return undefined;
  return BigInt(Date.parse(`${timestamp.slice(0, 19)}Z`)) * 1000n + BigInt(timestamp.slice(20, 26));
}

/** A canonical timestamp or date as a decimal number of seconds or milliseconds. */
export function epochOf(value: Value, format: EpochFormat): string | undefined {
  const micros = epochMicros(value);
  return micros === undefined ? undefined : new Big(String(micros)).div(microsPerUnit[format]).toFixed();
}
