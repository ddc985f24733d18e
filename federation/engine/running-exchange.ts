import type { MessagePort } from 'node:worker_threads';
import { SqlState } from '../../catalog/errors.js';
import {
  callDevice,
  type FeedChunk,
  type FeedReply,
  type FeedRequest,
  type Outcome,
  Signal,
  type WorkerMessage,
} from './messages.js';
import { misfitBehind } from './misfit-token.js';
import { parseError } from './wire.js';

export interface ExchangeHandlers {
  /** Takes output that is ready before the exchange ends. Postgres pauses while too many calls are unresolved. */
  output(bytes: Uint8Array, step: number): Promise<void>;
  feed(request: FeedRequest): Promise<FeedChunk>;
  readonly signal: AbortSignal;
}

export type Result = Omit<Outcome, 'error'> & { readonly error: Error | undefined };

export interface Progress {
  /** How long Postgres has been asleep, or waiting for its client or a store. */
  readonly stalledMs: number;
  readonly waitsForStore: boolean;
  /** Nothing of it has reached the client or one of pgspan's functions, so it could be sent again. */
  readonly isRepeatable: boolean;
}

export interface WorkerLink {
  readonly signals: Int32Array;
  readonly feedReplies: MessagePort;
  /** Sets Postgres's flag for a cancellation. */
  interrupt(): void;
  stop(reason: Error): void;
}

/** Postgres forgets a cancellation that comes between two messages, so it is repeated. */
const cancelEveryMs = 5;
/** A few of Postgres's loops never look for a cancellation. Ending the thread is the only way out of those. */
const cancelGraceMs = 1000;
const mostChunksInTransit = 8;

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
  /** When the worker last asked for something, or was last let go on. */
  private heardAt = Date.now();

  constructor(
    private readonly link: WorkerLink,
    private readonly handlers: ExchangeHandlers,
  ) {
    this.result = new Promise((resolve, reject) => Object.assign(this, { resolve, reject }));
    if (handlers.signal.aborted) this.onAbort();
    else handlers.signal.addEventListener('abort', this.onAbort);
  }

  get progress(): Progress {
    const waitsForStore = this.awaitedFeed !== undefined;
    const isStalled = waitsForStore || this.chunksInTransit >= mostChunksInTransit;
    return { stalledMs: isStalled ? Date.now() - this.heardAt : 0, waitsForStore, isRepeatable: !this.hadEffect };
  }

  message(message: WorkerMessage): void {
    this.heardAt = Date.now();
    if (message.kind === 'feed') this.serveFeed(message);
    else if (message.kind === 'output') this.passOutput(message.bytes, message.step);
    else if (message.kind === 'outcome') {
      this.finish();
      const failed = this.droppedOutput || (message.error && message.plan === undefined);
      this.resolve({ ...message, error: failed ? this.causeOf(message.error) : undefined });
    }
  }

  fail(error: Error): void {
    this.finish();
    this.reject(error);
  }

  private causeOf(errorResponse: Uint8Array | undefined): Error {
    if (this.cancelReason) return this.cancelReason;
    const error = parseError(errorResponse as Uint8Array);
    // Postgres knows only that a file could not be read.
    return error.code === SqlState.ioError ? (this.feedError ?? error) : (misfitBehind(error) ?? error);
  }

  private serveFeed(request: FeedRequest): void {
    this.awaitedFeed = request;
    this.hadEffect ||= request.device === callDevice;
    const chunk = this.cancelling ? Promise.reject(this.cancelReason) : this.handlers.feed(request);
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

  private passOutput(bytes: Uint8Array, step: number): void {
    this.chunksInTransit++;
    this.hadEffect = true;
    this.droppedOutput ||= this.cancelling !== undefined;
    if (this.droppedOutput) this.acknowledge(1);
    else void this.handlers.output(bytes, step).then(() => this.acknowledge(Math.min(1, this.chunksInTransit)));
  }

  private acknowledge(chunks: number): void {
    if (chunks === 0) return;
    this.chunksInTransit -= chunks;
    this.heardAt = Date.now();
    Atomics.sub(this.link.signals, Signal.chunksInTransit, chunks);
    Atomics.notify(this.link.signals, Signal.chunksInTransit);
  }

  private readonly onAbort = (): void => this.cancel(this.handlers.signal.reason);

  /** The first reason is the exchange's error, unless it ends before Postgres has noticed. */
  cancel(reason: Error): void {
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
