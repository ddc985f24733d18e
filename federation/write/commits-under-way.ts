import { concurrentUpdate } from '../../catalog/write-errors.js';
import type { PendingChange } from './changes.js';
import { writerOf } from './target.js';

interface Commit {
  readonly written: ReadonlySet<string>;
  /** The records of the commits that began later, and so count as coming after this one. */
  readonly writtenLater: Set<string>;
  /** Whether the store checks all its rows as it writes. */
  readonly isWhole: boolean;
}

/** Names a row of one table. */
export function rowOf({ source: { table }, key }: PendingChange): string {
  return JSON.stringify([table.schema, table.name, key]);
}

/** Names a record, which may be a row of several tables. */
export function recordOf(change: PendingChange): string {
  const record = change.version === undefined ? undefined : writerOf(change.source).recordOf?.(change);
  return record === undefined ? rowOf(change) : `${change.source.table.schema}\0${record}`;
}

/**
 * Two commits could each recheck the row that the other is about to write, and both go through. So while either leaves
 * some checks out of its atomic write, the later one yields if it has matched a row that the earlier one writes.
 */
export class CommitsUnderWay {
  private readonly commits = new Set<Commit>();

  async during(
    writes: readonly PendingChange[],
    all: Iterable<PendingChange>,
    isWhole: boolean,
    work: (writtenLater: ReadonlySet<string>) => Promise<void>,
  ): Promise<void> {
    const rivals = [...this.commits].filter((other) => !(isWhole && other.isWhole));
    for (const change of rivals.length > 0 ? all : []) {
      const record = recordOf(change);
      if (rivals.some(({ written }) => written.has(record))) throw concurrentUpdate(change);
    }
    const commit = { written: new Set(writes.map(recordOf)), writtenLater: new Set<string>(), isWhole };
    for (const { writtenLater } of rivals) for (const record of commit.written) writtenLater.add(record);
    this.commits.add(commit);
    await work(commit.writtenLater).finally(() => this.commits.delete(commit));
  }
}
