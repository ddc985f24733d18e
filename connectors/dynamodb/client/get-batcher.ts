// Reads by key that become ready while the thread is busy, or wait for a socket, go as one BatchGetItem.

import type * as sdk from '@aws-sdk/client-dynamodb';
import { maxSockets } from '../../aws-http.js';
import type { TableLayout } from '../model/layout.js';
import { BrokenAnswer, NoProgress } from './errors.js';
import { bytesOf, unitsOf } from './protocol.js';
import { type GetRequest, type GetResult, SharedBatch, unitOf } from './shared-batch.js';
import type { Transport } from './transport.js';

interface Waiter extends GetRequest {
  readonly signal: AbortSignal;
  resolve(result: GetResult): void;
  reject(error: unknown): void;
}

/** A shared batch brings whole items. Past these sizes, decoding them costs more than the request that is saved. */
const mostKeys = 20;
const mostUnitsPerKey = 4;
const pauseMs = 60_000;
const mostTurns = 4;

/**
 * Makes one attempt for each request. Whatever a shared batch does not answer is asked again alone, so every error, and
 * every retry, belongs to one request. A batch is closed before it is signed, so no read joins one that is under way.
 */
export class GetBatcher {
  #waiting: Waiter[] = [];
  #inFlight = 0;
  #isScheduled = false;
  /** The tables whose last request failed, and would likely fail a batch. */
  readonly #failing = new Set<string>();
  /** Until when a table shares no batch, because its items are large or IAM has denied the batch. */
  readonly #pausedUntil = new Map<string, number>();

  constructor(private readonly transport: Transport) {}

  attempt(request: GetRequest, signal: AbortSignal): Promise<GetResult> {
    return new Promise((resolve, reject) => {
      const waiter = { ...request, signal, resolve, reject };
      if (!this.#mayShare(request)) return void this.#sendAlone(waiter);
      this.#waiting.push(waiter);
      this.#schedule();
    });
  }

  /** A table that is named by its ARN may have another endpoint. */
  #mayShare({ layout: { name }, keys }: GetRequest): boolean {
    if (keys.length > mostKeys || name.startsWith('arn:') || this.#failing.has(name)) return false;
    return (this.#pausedUntil.get(name) ?? 0) <= performance.now();
  }

  #schedule(): void {
    if (this.#isScheduled || this.#waiting.length === 0) return;
    this.#isScheduled = true;
    setImmediate(() => this.#flush(1, 0));
  }

  /** Waits for more turns of the event loop while each brings more requests. An idle turn takes no time. */
  #flush(turn: number, waitingBefore: number): void {
    const waiting = this.#waiting.length;
    if (waiting > waitingBefore && turn < mostTurns) {
      setImmediate(() => this.#flush(turn + 1, waiting));
      return;
    }
    this.#isScheduled = false;
    while (this.#waiting.length > 0 && this.#inFlight < maxSockets) void this.#sendNext();
  }

  async #sendNext(): Promise<void> {
    const batch = new SharedBatch<Waiter>();
    this.#waiting = this.#waiting.filter((waiter) => {
      if (waiter.signal.aborted) waiter.reject(waiter.signal.reason);
      return !waiter.signal.aborted && !batch.add(waiter);
    });
    const [first, second] = batch.requests;
    if (!first) return;
    this.#inFlight++;
    await (second ? this.#sendShared(batch) : this.#sendAlone(first));
    this.#inFlight--;
    this.#schedule();
  }

  async #sendShared(batch: SharedBatch<Waiter>): Promise<void> {
    const { requests } = batch;
    let isDenied = false;
    const results = await this.transport
      .attempt('BatchGetItem', batch.input(), onceAllAbort(requests.map(({ signal }) => signal)))
      .then((output) => batch.divide(output))
      .catch((error: Error): undefined => {
        isDenied = error.name === 'AccessDeniedException';
      });
    const outcomes = requests.map((waiter, at) => {
      const result = results?.[at];
      return result ? this.#deliver(waiter, result) : this.#sendAlone(waiter);
    });
    const isBatchDenied = (await Promise.all(outcomes)).every(Boolean) && isDenied;
    if (isBatchDenied) for (const { layout } of requests) this.#pause(layout);
  }

  /** Resolves to whether the request was answered. */
  async #sendAlone(waiter: Waiter): Promise<boolean> {
    try {
      waiter.signal.throwIfAborted();
      return this.#deliver(waiter, await this.#attemptAlone(waiter));
    } catch (error) {
      if (!waiter.signal.aborted) this.#failing.add(waiter.layout.name);
      waiter.reject(error);
      return false;
    }
  }

  async #attemptAlone({ operation, input, keys, signal }: Waiter): Promise<GetResult> {
    const answer = await this.transport.attempt(operation, input as sdk.GetItemInput, signal);
    const output = answer as Pick<sdk.GetItemOutput, 'Item'> & sdk.BatchGetItemOutput;
    const unprocessed = Object.values(output.UnprocessedKeys ?? {}).flatMap((each) => each.Keys ?? []);
    // Large items leave keys unprocessed too, so only an answer without any progress counts as throttling.
    if (unprocessed.length >= keys.length) throw new NoProgress();
    if (operation === 'BatchGetItem' && !output.Responses) throw new BrokenAnswer();
    const items = output.Item ? [output.Item] : Object.values(output.Responses ?? {}).flat();
    return { items, unprocessed, units: unitsOf(output), bytes: bytesOf(output) };
  }

  #deliver(waiter: Waiter, result: GetResult): true {
    const { layout, keys, consistent } = waiter;
    this.#failing.delete(layout.name);
    if (result.units > keys.length * mostUnitsPerKey * unitOf(consistent)) this.#pause(layout);
    waiter.resolve(result);
    return true;
  }

  #pause({ name }: TableLayout): void {
    this.#pausedUntil.set(name, performance.now() + pauseMs);
  }
}

function onceAllAbort(signals: readonly AbortSignal[]): AbortSignal {
  const all = new AbortController();
  let left = signals.length;
  for (const signal of signals) signal.addEventListener('abort', () => --left === 0 && all.abort());
  return all.signal;
}
