import type pg from 'pg';

export type TextRow = readonly (string | null)[];

/** A statement's answer in Postgres's text form. Each line of a COPY is a row of one value. */
export interface Result {
  /** Each as `name:type oid`. */
  readonly columns: readonly string[];
  readonly rows: readonly TextRow[];
}

export type Protocol = 'simple' | 'extended';

export function describeColumns(fields: readonly { name: string; dataTypeID: number }[]): string[] {
  return fields.map(({ name, dataTypeID }) => `${name}:${dataTypeID}`);
}

export function copiedRows(chunks: readonly Uint8Array[]): TextRow[] {
  const lines = Buffer.concat(chunks).toString().split('\n');
  return lines.slice(0, -1).map((line) => [line]);
}

export async function runOnWire(
  client: pg.Client,
  protocol: Protocol,
  text: string,
  values: TextRow = [],
): Promise<Result> {
  const chunks: Uint8Array[] = [];
  const onCopyData = ({ chunk }: { chunk: Uint8Array }): void => void chunks.push(Buffer.from(chunk));
  client.connection.on('copyData', onCopyData);
  try {
    const query = { text, values: [...values], rowMode: 'array' as const, queryMode: protocol };
    const { fields, rows } = await client.query(query);
    return { columns: describeColumns(fields), rows: [...rows, ...copiedRows(chunks)] };
  } finally {
    client.connection.off('copyData', onCopyData);
  }
}
