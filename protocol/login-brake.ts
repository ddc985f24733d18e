import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';

const freeFailures = 3;
const firstPauseMilliseconds = 250;
const longestPauseMilliseconds = 8000;
const forgetMilliseconds = 15 * 60_000;

/**
 * Spaces out the guesses that one address makes at one name, whether or not a user has that name. The pause comes
 * before the verdict: one that came after could be cut short by hanging up, or shared among many connections.
 */
export class LoginBrake {
  private readonly records = new LRUCache<string, { failures: number; resumeAt: number }>({
    max: 10_000,
    ttl: forgetMilliseconds,
  });

  /** Calls `verify` when its turn has come. Undefined is a failure, and also the result for a client that has left. */
  async attempt<Proof>(
    { address, user }: { readonly address: string; readonly user: string },
    isWaiting: () => boolean,
    verify: () => Proof | undefined,
  ): Promise<Proof | undefined> {
    const key = `${address} ${user.slice(0, 64)}`;
    while (this.pauseLeft(key) > 0) {
      await sleep(Math.min(this.pauseLeft(key), firstPauseMilliseconds));
      if (!isWaiting()) return undefined;
    }
    const proof = verify();
    if (proof === undefined) this.countFailure(key);
    return proof;
  }

  private pauseLeft(key: string): number {
    return Math.max(0, (this.records.get(key)?.resumeAt ?? 0) - performance.now());
  }

  private countFailure(key: string): void {
    const failures = (this.records.get(key)?.failures ?? 0) + 1;
    const pause = Math.min(firstPauseMilliseconds * 2 ** (failures - freeFailures), longestPauseMilliseconds);
    this.records.set(key, { failures, resumeAt: failures < freeFailures ? 0 : performance.now() + pause });
  }
}
