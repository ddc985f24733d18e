import { setImmediate } from 'node:timers/promises';
import { qualifiedName } from '../../catalog/ddl.js';
import { SqlError, SqlState } from '../../catalog/errors.js';
import type { Source } from '../../catalog/source.js';
import type { Table } from '../../catalog/table.js';
import type { Change, Writer } from '../../catalog/writing.js';
import { unsupported } from './target.js';

/** Changes that may be too many for memory, and so can be gone through more than once. */
export interface Changes extends Iterable<Change> {
  readonly length: number;
}

/** DynamoDB's replicas usually agree within a second. */
const replicationMs = 3000;
/** Other connections get the thread between so many. */
const checksPerTurn = 1000;

function count(number: number): string {
  return number.toLocaleString('en-US');
}

export function writerOf({ writer, table }: Source): Writer {
  if (writer && table.primaryKey.length > 0) return writer;
  const hint = 'Its key is declared with a type that can merge two stored keys. Declare it with its stored type.';
  throw unsupported(`${table.schema}.${table.name} has no primary key, so it cannot be written to`, hint);
}

/** The one writer that can apply them all or none, if there is one. */
function atomicWriter(changes: Changes): Writer | undefined {
  let writer: Writer | undefined;
  for (const { source } of changes) {
    writer ??= writerOf(source);
    if (writer !== writerOf(source) || changes.length > writer.atomicChanges) return undefined;
  }
  return writer;
}

export function requireAtomic(changes: Changes): void {
  if (changes.length === 0 || atomicWriter(changes)) return;
  const detail = 'Atomic are up to 100 items of one DynamoDB schema, or one OpenSearch document. Nothing was written.';
  const hint = 'With SET pgspan.atomic_writes = off they are written one by one, and a failure leaves those before it.';
  throw new SqlError(
    SqlState.featureNotSupported,
    `${count(changes.length)} changed rows cannot be committed atomically without SET pgspan.atomic_writes = off`,
    { detail, hint },
  );
}

/** A failure after which the changes must not simply be tried again. */
export class PartlyApplied extends SqlError {}

/** Whether the error says that something was, or may have been, written. No other may take its place. */
export function reportsWrites(error: unknown): boolean {
  return error instanceof PartlyApplied || (error instanceof SqlError && error.code === SqlState.completionUnknown);
}

function* batchesOf(changes: Changes): Iterable<{ writer: Writer; batch: Change[] }> {
  const open = new Map<Writer, Change[]>();
  for (const change of changes) {
    const writer = writerOf(change.source);
    const batch = open.get(writer) ?? [];
    open.set(writer, batch);
    if (batch.push(change) < writer.batchSize) continue;
    open.delete(writer);
    yield { writer, batch };
  }
  for (const [writer, batch] of open) yield { writer, batch };
}

/** Writes in concurrent batches. After the first failure it starts no more, and counts how the others end. */
async function applyOneByOne(changes: Changes, signal: AbortSignal): Promise<void> {
  const inFlight = new Set<Promise<void>>();
  const touched = new Set<Source>();
  const failures: SqlError[] = [];
  let sent = 0;
  for (const { writer, batch } of batchesOf(changes)) {
    while (inFlight.size >= writer.concurrency) await Promise.race(inFlight);
    if (failures.length > 0 || signal.aborted) break;
    sent += batch.length;
    for (const { source } of batch) touched.add(source);
    const applying = writer.apply(batch, { signal }).then((errors) => {
      inFlight.delete(applying);
      failures.push(...errors);
    });
    inFlight.add(applying);
  }
  await Promise.all(inFlight);
  const published = Array.from(new Set(Array.from(touched, writerOf)), (writer) =>
    writer.publish([...touched].filter((source) => source.writer === writer)).then(
      () => [],
      (error: SqlError) => [error],
    ),
  );
  const [unpublished] = (await Promise.all(published)).flat();

  const complete = sent === changes.length && failures.length === 0;
  const cause: SqlError | undefined = complete ? unpublished : signal.aborted ? signal.reason : failures[0];
  if (!cause) return;
  const unknown = failures.filter(({ code }) => code === SqlState.completionUnknown).length;
  const applied = `${count(sent - failures.length)} of ${count(changes.length)} changes were applied`;
  const outcome = unknown > 0 ? `${applied}, and ${count(unknown)} more may have been` : applied;
  throw new PartlyApplied(cause.code, `${cause.message} (${outcome})`, cause.fields);
}

/** Carries the changes of all connections to the stores. */
export class Committer {
  private readonly lastWrites = new Map<string, number>();

  async commit(changes: Changes, atomic: boolean, signal: AbortSignal): Promise<void> {
    if (changes.length === 0) return;
    if (atomic) requireAtomic(changes);
    const tables = new Set<Table>();
    let checked = 0;
    for (const change of changes) {
      writerOf(change.source).check(change);
      tables.add(change.source.table);
      if (++checked % checksPerTurn === 0) await setImmediate();
    }
    signal.throwIfAborted();
    try {
      await (atomicWriter(changes)?.commit([...changes], { signal }) ?? applyOneByOne(changes, signal));
    } finally {
      for (const table of tables) this.lastWrites.set(qualifiedName(table), performance.now());
    }
  }

  /** Whether a replica may not have the table's last write yet. */
  isJustWritten(table: Table): boolean {
    return (
      this.lastWrites.size > 0 &&
      performance.now() - (this.lastWrites.get(qualifiedName(table)) ?? -Infinity) < replicationMs
    );
  }
}
