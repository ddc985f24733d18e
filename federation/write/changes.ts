import type { Source } from '../../catalog/source.js';
import type { Change } from '../../catalog/writing.js';

/** A change with the source that it was read from, which can read its record again and write it. */
export interface PendingChange extends Change {
  readonly source: Source;
}

/** Changes that may be too many for memory, and so can be gone through more than once. */
export interface Changes extends Iterable<PendingChange> {
  readonly length: number;
}

export interface Commit {
  readonly changes: Changes;
  /** Those that are not checks. */
  readonly writes: Changes;
}

export function isWrite({ kind }: PendingChange): boolean {
  return kind !== 'check';
}

/** Whether Postgres would keep the row locked. It does not for one that only had to exist. */
export function isLock({ kind, dependsOn }: PendingChange): boolean {
  return kind === 'check' && dependsOn.length > 0;
}

export function* only(
  changes: Iterable<PendingChange>,
  test: (change: PendingChange) => boolean,
): Iterable<PendingChange> {
  for (const change of changes) if (test(change)) yield change;
}
