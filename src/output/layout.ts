import type { Row } from '../../catalog/table.js';

export interface ResultColumn {
  readonly name: string;
  readonly dataTypeID: number;
}

/** Turns one result into text, piece by piece. A result that fails never gets its `end`. */
export interface ResultLayout {
  rows(rows: readonly Row[]): string;
  end(): string;
}

/** Holds the header back until there are rows or the end, so that a statement that fails at once prints nothing. */
export function withHeader(header: string, lines: ResultLayout['rows']): ResultLayout {
  let unsent = header;
  const afterHeader = (text: string): string => {
    const whole = unsent + text;
    unsent = '';
    return whole;
  };
  return { rows: (rows) => afterHeader(lines(rows)), end: () => afterHeader('') };
}

export type ValueKind = 'number' | 'boolean' | 'json' | 'text';

/** Postgres's object ids for the types that a store's column can have, and for their arrays. */
const types: readonly (readonly [ValueKind, scalar: number, array: number])[] = [
  ['boolean', 16, 1000],
  ['text', 17, 1001], // bytea
  ['number', 20, 1016], // bigint
  ['number', 21, 1005], // smallint
  ['number', 23, 1007], // integer
  ['text', 25, 1009],
  ['json', 114, 199],
  ['number', 700, 1021], // real
  ['number', 701, 1022], // double precision
  ['text', 1043, 1015], // varchar
  ['text', 1082, 1182], // date
  ['text', 1114, 1115], // timestamp
  ['text', 1184, 1185], // timestamptz
  ['number', 1700, 1231], // numeric
  ['text', 2950, 2951], // uuid
  ['json', 3802, 3807], // jsonb
];

export function typeOf({ dataTypeID }: ResultColumn): { kind: ValueKind; array: boolean } {
  const [kind = 'text', , array] = types.find((type) => type.includes(dataTypeID)) ?? [];
  return { kind, array: array === dataTypeID };
}
