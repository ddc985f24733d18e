import { concurrentUpdate } from '../../catalog/write-errors.js';
import { type PendingChange, recordOf } from './changes.js';

interface ActiveCommit {
  readonly written: ReadonlySet<string>;
  /** The records of the commits that began later, and so count as coming after this one. */
  readonly writtenLater: Set<string>;
  /** Whether the store checks all the rows that were matched as part of the atomic write. */
  readonly checksAll: boolean;
}

/**
 * Two commits could each recheck the row that the other is about to write, and both go through. So while either leaves
 * some checks out of its atomic write, the later one yields if it has matched a row that the earlier one writes.
 */
export class ActiveCommits {
  private readonly commits = new Set<ActiveCommit>();

  /** Registers a commit while `work` runs. `all` are its changes, checks included. Throws 40001 if it has to yield. */
  async during(
    writes: readonly PendingChange[],
    all: Iterable<PendingChange>,
    checksAll: boolean,
    work: (writtenLater: ReadonlySet<string>) => Promise<void>,
  ): Promise<void> {
    const rivals = [...this.commits].filter((other) => !(checksAll && other.checksAll));
    for (const change of rivals.length > 0 ? all : []) {
      const record = recordOf(change);
      if (rivals.some(({ written }) => written.has(record))) throw concurrentUpdate(change);
    }
    const commit = { written: new Set(writes.map(recordOf)), writtenLater: new Set<string>(), checksAll };
    for (const { writtenLater } of rivals) for (const record of commit.written) writtenLater.add(record);
    this.commits.add(commit);
    await work(commit.writtenLater).finally(() => this.commits.delete(commit));
  }
}
