import { SqlError, SqlState } from '../../catalog/errors.js';
import type { Source } from '../../catalog/source.js';
import type { Writer } from '../../catalog/writing.js';
import { charactersOf, type PendingChange, writerOf } from './changes.js';

/** A failure after which some changes stay applied. */
export class PartlyApplied extends SqlError {
  constructor(
    cause: Error,
    outcome: string,
    hint = 'The applied changes are not rolled back. Read the table to see which they are, and write only the others.',
  ) {
    const { code, fields } = cause instanceof SqlError ? cause : new SqlError(SqlState.internalError, '');
    super(SqlState.partlyApplied, `${cause.message} (${outcome})`, {
      ...fields,
      detail: `The writing was stopped by SQLSTATE ${code}. ${fields.detail ?? ''}`.trim(),
      hint,
    });
  }
}

/** Changes in pieces, the later of which may have yet to be worked out. */
interface ChangeStream {
  readonly pieces: AsyncIterable<Iterable<PendingChange>> | Iterable<Iterable<PendingChange>>;
  /** How many changes there are, once that is known. */
  total(): number | undefined;
  /** Told of a failed write at once, so that the next piece is not waited for. */
  stop?(cause: SqlError): void;
}

interface WriteBatch {
  readonly changes: PendingChange[];
  characters: number;
}

/** Ends a batch of large rows early, which bounds the memory of those in flight. */
const batchCharacters = 2_000_000;

export function formatCount(number: number): string {
  return number.toLocaleString('en-US');
}

/** Writes in concurrent batches. After the first failure it starts no more, and counts how the others end. */
export class BulkWrite {
  private readonly touched = new Set<Source>();
  private readonly inFlight = new Set<Promise<void>>();
  private readonly failures: SqlError[] = [];
  private sent = 0;

  constructor(
    private readonly stream: ChangeStream,
    private readonly signal: AbortSignal,
    /** Caps a batch below the writer's best size. */
    private readonly batchSize = Infinity,
  ) {}

  async run(): Promise<void> {
    const interruption = await this.sendAll().catch((error: Error) => error);
    await Promise.all(this.inFlight);
    const unpublished = await this.publish();
    const failure = this.failures[0] ?? interruption;
    const cause: Error | undefined = failure ? (this.signal.reason ?? failure) : unpublished;
    if (cause) throw this.withOutcome(cause);
  }

  private async sendAll(): Promise<undefined> {
    const open = new Map<Writer, WriteBatch>();
    for await (const piece of this.stream.pieces) {
      for (const change of piece) {
        const writer = writerOf(change.source);
        const batch = open.get(writer) ?? { changes: [], characters: 0 };
        if (batch.changes.push(change) === 1) open.set(writer, batch);
        batch.characters += charactersOf(change);
        const isFull = batch.changes.length >= Math.min(writer.batchSize, this.batchSize);
        if (!isFull && batch.characters < batchCharacters) continue;
        open.delete(writer);
        await this.send(writer, batch);
      }
    }
    for (const [writer, batch] of open) await this.send(writer, batch);
  }

  /** Resolves once the batch is on its way. */
  private async send(writer: Writer, { changes }: WriteBatch): Promise<void> {
    const { inFlight, failures, signal } = this;
    while (inFlight.size >= writer.concurrency) await Promise.race(inFlight);
    if (failures[0]) throw failures[0];
    signal.throwIfAborted();
    this.sent += changes.length;
    for (const { source } of changes) this.touched.add(source);
    const applying = writer.apply(changes, { signal }).then((errors) => {
      inFlight.delete(applying);
      failures.push(...errors);
      if (errors[0]) this.stream.stop?.(errors[0]);
    });
    inFlight.add(applying);
  }

  private async publish(): Promise<Error | undefined> {
    const sources = [...this.touched];
    const outcomes = await Promise.allSettled(
      Array.from(new Set(sources.map(writerOf)), (writer) =>
        writer.publish(sources.filter((source) => source.writer === writer)),
      ),
    );
    return outcomes.find((outcome) => outcome.status === 'rejected')?.reason;
  }

  private withOutcome(cause: Error): Error {
    const applied = this.sent - this.failures.length;
    const unknown = this.failures.filter(({ code }) => code === SqlState.completionUnknown).length;
    if (applied + unknown === 0) return cause;
    const total = this.stream.total();
    const share = formatCount(applied) + (total === undefined ? '' : ` of ${formatCount(total)}`);
    const doubt = unknown > 0 ? `, and ${formatCount(unknown)} more may have been` : '';
    return new PartlyApplied(cause, `${share} changes were applied${doubt}`);
  }
}
