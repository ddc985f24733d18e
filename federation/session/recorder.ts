import { LRUCache } from 'lru-cache';
import { SqlError, SqlState } from '../../catalog/errors.js';
import { type Connection as Entry, type RunningStatement, withoutValues } from '../activity.js';
import type { Connection } from '../connection/connection.js';
import { Tally } from '../fetch/tally.js';
import { constantsApart } from '../sql/constants-apart.js';
import type { Statement } from '../sql/statements.js';

const states = { I: 'idle', T: 'idle in transaction', E: 'idle in transaction (aborted)' } as const;
const texts = new WeakMap<object, string>();
const shapes = new LRUCache<string, string, string>({
  max: 1000,
  memoMethod: (_, __, { context }) => withoutValues(context),
});

function textOfShape(sql: string): string {
  const shape = constantsApart(sql)?.shape;
  return shape === undefined ? withoutValues(sql) : shapes.memo(shape, { context: sql });
}

function textOf(statement: Statement): string {
  switch (statement.kind) {
    case 'explain':
      return textOf(statement.whole);
    case 'deallocate':
      return textOf(statement.query);
    case 'refused':
      return '(a refused statement)';
    case 'reset role':
    case 'discard all':
      return statement.kind.toUpperCase();
  }
  const text = texts.get(statement.text) ?? textOfShape(statement.text.sql);
  texts.set(statement.text, text);
  return text;
}

/** Tells the server's records of what one connection does. */
export class Recorder {
  private running: RunningStatement | undefined;
  private readonly entry: Entry;

  constructor(private readonly connection: Connection) {
    const {
      identity: { user, processId },
      transaction,
      shared: { activity },
    } = connection;
    this.entry = {
      user: user.name,
      processId,
      status: () => ({
        application: transaction.application,
        state: this.running ? 'active' : states[transaction.status],
        statement: this.running,
      }),
    };
    activity.connections.add(this.entry);
  }

  record<T>(statement: Statement, run: () => Promise<T>): Promise<T> {
    return this.recordAs(textOf(statement), run);
  }

  recordFetch<T>(run: () => Promise<T>): Promise<T> {
    return this.recordAs('(more rows of a portal)', run);
  }

  close(): void {
    this.connection.shared.activity.connections.delete(this.entry);
  }

  private async recordAs<T>(text: string, run: () => Promise<T>): Promise<T> {
    const { connection } = this;
    const started = performance.now();
    connection.progress = new Tally();
    this.running = { text, startedAt: Date.now(), spent: () => connection.progress };
    let code: string | undefined;
    try {
      return await run();
    } catch (error) {
      code = error instanceof SqlError ? error.code : SqlState.internalError;
      throw error;
    } finally {
      this.running = undefined;
      const { user, processId } = this.entry;
      const { requests, records, bytes, readUnits } = connection.progress;
      connection.shared.activity.record({
        user,
        processId,
        statement: text,
        code,
        milliseconds: performance.now() - started,
        requests,
        records,
        bytes,
        readUnits,
      });
    }
  }
}
