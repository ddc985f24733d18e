import { ScanCommand } from '@aws-sdk/client-dynamodb';
import { beforeEach } from 'vitest';
import type { Source } from '../../../catalog/source.js';
import type { Change, Contents, Writer } from '../../../catalog/writing.js';
import { transactions } from '../../../sandbox/dynamodb/transactions.js';
import { read, request, Store, signal } from './harness.js';

type Columns = Record<string, Contents>;

export class WritableStore extends Store {
  transactions!: ReturnType<typeof transactions>;

  constructor() {
    super();
    beforeEach(() => {
      this.transactions = transactions(this.dynalite.endpoint);
      this.relay.intercept = this.transactions;
    });
  }

  async items(TableName: string) {
    return (await this.dynalite.client.send(new ScanCommand({ TableName }))).Items ?? [];
  }

  get writes() {
    return this.relay.log
      .map(({ operation }) => operation)
      .filter((name) => /^(Put|Update|Delete|Transact)/.test(name));
  }
}

export function insert(source: Source, columns: Columns): Change {
  const key = source.table.primaryKey.map((name) => columns[name] as string);
  return { source, kind: 'insert', key, contents: new Map(Object.entries(columns)), version: undefined, dependsOn: [] };
}

/** Reads the row with this key, and gives a change to it. */
export async function change(
  source: Source,
  key: string[],
  columns: Columns,
  more: Partial<Change> = {},
): Promise<Change> {
  const { rows } = await read(source, request([...source.table.primaryKey], [], { versioned: true }));
  const version = rows.find((row) => key.every((value, at) => row[at] === value))?.at(-1) as string;
  const contents = new Map(Object.entries(columns));
  return { source, kind: 'update', key, contents, version, dependsOn: [...contents.keys()], ...more };
}

export const writerOf = ({ writer }: Source) => writer as Writer;

export async function commit(...pending: (Change | Promise<Change>)[]) {
  const changes = await Promise.all(pending);
  await writerOf((changes[0] as Change).source).commit(changes, { signal });
}
