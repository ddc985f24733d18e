import { setMaxListeners } from 'node:events';
import pRetry from 'p-retry';

const defaultRetrySeconds = 20;

export interface RetryPolicy {
  /** Ends the attempt in flight, or the pause after it, with the signal's reason. */
  readonly signal?: AbortSignal | undefined;
  /** No attempt starts later than this after the first. */
  readonly retrySeconds?: number | undefined;
  /** An attempt that takes longer is given up as a `Hang`. By default there is time for two. */
  readonly attemptSeconds?: number | undefined;
  /** Whether the fault may pass. A `Hang` always may. */
  isPassing(error: Error): boolean;
}

export class Hang extends Error {
  constructor(seconds: number) {
    super(`no answer within ${seconds} seconds`);
  }
}

/** How long a store may stay silent so that there is still time to ask again. */
export function patienceSeconds(retrySeconds = defaultRetrySeconds): number {
  return (retrySeconds || defaultRetrySeconds) / 2;
}

/** Repeats an attempt through passing faults, with growing and jittered pauses. At the deadline it throws the last. */
export function withRetries<T>(attempt: (signal: AbortSignal) => Promise<T>, policy: RetryPolicy): Promise<T> {
  const { signal, retrySeconds = defaultRetrySeconds, attemptSeconds = patienceSeconds(retrySeconds) } = policy;
  // One statement's signal serves all its requests, and Node warns of a leak at ten.
  if (signal) setMaxListeners(0, signal);
  return pRetry(() => within(attemptSeconds, attempt, signal), {
    signal,
    retries: Infinity,
    maxRetryTime: retrySeconds * 1000,
    minTimeout: 25,
    maxTimeout: 2000,
    randomize: true,
    shouldRetry: ({ error }) => !signal?.aborted && (error instanceof Hang || policy.isPassing(error)),
  });
}

/** Ends on time even if the attempt ignores its signal, as a wait for credentials does. */
function within<T>(seconds: number, attempt: (signal: AbortSignal) => Promise<T>, outer?: AbortSignal): Promise<T> {
  const inner = new AbortController();
  const relay = (): void => inner.abort(outer?.reason);
  const timer = setTimeout(() => inner.abort(new Hang(seconds)), seconds * 1000);
  outer?.addEventListener('abort', relay);
  return new Promise<T>((resolve, reject) => {
    inner.signal.addEventListener('abort', () => reject(inner.signal.reason));
    attempt(inner.signal).then(resolve, reject);
  }).finally(() => {
    clearTimeout(timer);
    outer?.removeEventListener('abort', relay);
  });
}
