import { unlessAborted } from '../../../catalog/unless-aborted.js';

const mostKept = 256;

/** Lets statements that run at the same time share a request about the state of a table. */
export class SharedRequests<Result> {
  private readonly latest = new Map<string, { readonly sentAt: number; readonly result: Promise<Result> }>();

  /** The result of a request that left after `since`. If another statement's fails or is cancelled, this calls `send`. */
  async sentSince(since: number, key: string, signal: AbortSignal, send: () => Promise<Result>): Promise<Result> {
    const latest = this.latest.get(key);
    if (latest && latest.sentAt >= since) {
      try {
        return await unlessAborted(latest.result, signal);
      } catch {
        signal.throwIfAborted();
      }
    }
    const request = { sentAt: performance.now(), result: send() };
    if (this.latest.size === mostKept) this.latest.clear();
    this.latest.set(key, request);
    return request.result;
  }
}
