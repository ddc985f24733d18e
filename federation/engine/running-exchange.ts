import type { MessagePort } from 'node:worker_threads';
import { SqlError, SqlState } from '../../catalog/errors.js';
import { type MemoryLimit, outOfMemory } from './memory.js';
import {
  type Client,
  callDevice,
  type FeedChunk,
  type FeedReply,
  type FeedRequest,
  mostChunksInTransit,
  type Outcome,
  Signal,
  type WorkerMessage,
} from './messages.js';
import { misfitBehind } from './misfit-token.js';
import { parseError } from './wire.js';

/** A visit that was taken for short has made way for others, and left no trace. It is to be sent again as long. */
export class Preempted extends SqlError {
  constructor() {
    super(SqlState.tooManyConnections, 'the statement gave its worker up to shorter ones');
  }
}

export interface ExchangeHandlers {
  /** Takes output that is ready before the exchange ends. Postgres pauses while too many calls are unresolved. */
  output(bytes: Uint8Array, step: number): Promise<void>;
  /** While this is false, output is held back, so that the exchange can still be preempted. */
  mayStream(): boolean;
  feed(request: FeedRequest): Promise<FeedChunk>;
  readonly signal: AbortSignal;
}

export type Result = Omit<Outcome, 'error'> & { readonly error: Error | undefined };

interface WorkerLink {
  readonly signals: Int32Array;
  readonly memory: MemoryLimit;
  readonly feedReplies: MessagePort;
  /** Sets Postgres's flag for a cancellation. */
  interrupt(): void;
  stop(reason: Error): void;
}

/** Postgres forgets a cancellation that comes between two messages, so it is repeated. */
const cancelEveryMs = 5;
/** A few of Postgres's loops never look for a cancellation. Ending the thread is the only way out of those. */
const cancelGraceMs = 1000;
/** A worker that has not said so again for this long has woken. */
const asleepForMs = 500;
/** An exchange with more output than this to hold back is not short, and is preempted. */
const mostHeldBytes = 256 * 1024;

function outOfDisk({ diskMegabytes }: Client): SqlError {
  return new SqlError(SqlState.budgetExceeded, `the statement needs more than ${diskMegabytes} MB of temporary disk`, {
    detail: "The connection's temporary tables count too.",
    hint: "Drop or truncate those, or raise the limit with SET pgspan.max_disk_mb, up to the role's ceiling in the configuration.",
  });
}

/** The main thread's part in one exchange: it serves feeds, paces output and passes on a cancellation. */
export class RunningExchange {
  readonly result: Promise<Result>;
  private resolve!: (result: Result) => void;
  private reject!: (error: Error) => void;
  private feedError: Error | undefined;
  private awaitedFeed: FeedRequest | undefined;
  private chunksInTransit = 0;
  private cancelling: NodeJS.Timeout | undefined;
  private cancelReason: Error | undefined;
  private droppedOutput = false;
  private hadEffect = false;
  private readonly held: { readonly bytes: Uint8Array; readonly step: number }[] = [];
  /** When the worker last asked for something, or was last let go on. */
  private heardAt = Date.now();
  private asleepSince = 0;
  private asleepUntil = 0;

  constructor(
    private readonly link: WorkerLink,
    private readonly handlers: ExchangeHandlers,
    private readonly client: Client | undefined,
  ) {
    this.result = new Promise((resolve, reject) => Object.assign(this, { resolve, reject }));
    if (handlers.signal.aborted) this.onAbort();
    else handlers.signal.addEventListener('abort', this.onAbort);
  }

  /** Nothing of it has reached the client or one of pgspan's functions, so it could be sent again. */
  get isRepeatable(): boolean {
    return !this.hadEffect;
  }

  /** How long it has waited without a break. */
  get stalledMs(): number {
    const { waitsFor } = this;
    return waitsFor ? Date.now() - (waitsFor === 'sleep' ? this.asleepSince : this.heardAt) : 0;
  }

  /** Undefined while Postgres computes. */
  get waitsFor(): 'client' | 'store' | 'sleep' | undefined {
    if (this.awaitedFeed) return 'store';
    if (this.chunksInTransit >= mostChunksInTransit) return 'client';
    return Date.now() < this.asleepUntil ? 'sleep' : undefined;
  }

  message(message: WorkerMessage): void {
    this.heardAt = Date.now();
    if (message.kind === 'feed') this.serveFeed(message);
    else if (message.kind === 'output') this.takeOutput(message.bytes, message.step);
    else if (message.kind === 'asleep') {
      if (this.heardAt >= this.asleepUntil) this.asleepSince = this.heardAt;
      this.asleepUntil = this.heardAt + asleepForMs;
    } else if (message.kind === 'outcome') {
      if (this.held.length > 0 && !this.droppedOutput) void this.passOutput();
      this.finish();
      const failed = this.droppedOutput || (message.error && message.plan === undefined);
      // The last rows make no sense to a client without the dropped ones, which may include their description.
      const output = this.droppedOutput ? new Uint8Array() : message.output;
      this.resolve({ ...message, output, error: failed ? this.causeOf(message) : undefined });
    }
  }

  fail(error: Error): void {
    this.finish();
    this.reject(error);
  }

  private causeOf({ error: errorResponse, exceeded }: Outcome): Error {
    if (this.cancelReason) return this.cancelReason;
    const error = parseError(errorResponse as Uint8Array);
    if (exceeded === 'memory' && error.code === SqlState.outOfMemory) return outOfMemory(this.link.memory);
    if (exceeded === 'disk' && error.code === SqlState.diskFull && this.client) return outOfDisk(this.client);
    // Postgres knows only that a file could not be read.
    return error.code === SqlState.ioError ? (this.feedError ?? error) : (misfitBehind(error) ?? error);
  }

  private serveFeed(request: FeedRequest): void {
    this.hadEffect ||= request.device === callDevice;
    const chunk = this.cancelling ? Promise.reject(this.cancelReason) : this.handlers.feed(request);
    // Only now, so that a statement that reads pg_stat_activity does not find itself waiting.
    this.awaitedFeed = request;
    chunk.then(
      (reply) => this.reply(request, reply),
      (error: Error) => {
        this.feedError = error;
        this.reply(request, 'failed');
      },
    );
  }

  private reply(request: FeedRequest | undefined, reply: FeedReply): void {
    if (request === undefined || request !== this.awaitedFeed) return;
    this.awaitedFeed = undefined;
    this.link.feedReplies.postMessage(reply);
    Atomics.store(this.link.signals, Signal.feedReplied, 1);
    Atomics.notify(this.link.signals, Signal.feedReplied);
  }

  private takeOutput(bytes: Uint8Array, step: number): void {
    this.chunksInTransit++;
    this.droppedOutput ||= this.cancelling !== undefined;
    this.held.push({ bytes, step });
    if (!this.droppedOutput && (this.hadEffect || this.handlers.mayStream())) {
      void this.passOutput().then(() => this.acknowledge(Math.min(1, this.chunksInTransit)));
      return;
    }
    this.acknowledge(1);
    if (this.droppedOutput) this.held.length = 0;
    else if (this.held.reduce((sum, chunk) => sum + chunk.bytes.length, 0) > mostHeldBytes) this.evict(new Preempted());
  }

  private passOutput(): Promise<unknown> {
    this.hadEffect = true;
    return Promise.all(this.held.splice(0).map(({ bytes, step }) => this.handlers.output(bytes, step)));
  }

  private acknowledge(chunks: number): void {
    if (chunks === 0) return;
    this.chunksInTransit -= chunks;
    this.heardAt = Date.now();
    Atomics.sub(this.link.signals, Signal.chunksInTransit, chunks);
    Atomics.notify(this.link.signals, Signal.chunksInTransit);
  }

  /** Fails the exchange even if it ends well, since the statement may have caught its cancellation and gone on. */
  evict(reason: Error): void {
    this.droppedOutput = true;
    this.cancel(reason);
  }

  private readonly onAbort = (): void => this.cancel(this.handlers.signal.reason);

  /** The first reason is the exchange's error, unless it ends before Postgres has noticed. */
  private cancel(reason: Error): void {
    if (this.cancelReason) return;
    this.cancelReason = reason;
    const deadline = Date.now() + cancelGraceMs;
    const interrupt = (): void => {
      this.link.interrupt();
      if (Date.now() > deadline) this.link.stop(reason);
    };
    interrupt();
    this.cancelling = setInterval(interrupt, cancelEveryMs);
    this.reply(this.awaitedFeed, 'failed');
    this.acknowledge(this.chunksInTransit);
  }

  /** The worker's next user must not wait for this one's client. */
  private finish(): void {
    this.handlers.signal.removeEventListener('abort', this.onAbort);
    clearInterval(this.cancelling);
    this.acknowledge(this.chunksInTransit);
  }
}
