import { randomBytes, randomInt, timingSafeEqual } from 'node:crypto';

export interface CancelKey {
  readonly processId: number;
  readonly secret: Buffer;
}

/** One key for each logged-in connection. Whoever shows it may cancel that connection's statement. */
export class CancelKeys {
  private readonly holders = new Map<number, { secret: Buffer; cancel(): void }>();

  get size(): number {
    return this.holders.size;
  }

  issue(secretBytes: number, cancel: () => void): CancelKey {
    let processId: number;
    do processId = randomInt(1, 2 ** 31);
    while (this.holders.has(processId));
    const secret = randomBytes(secretBytes);
    this.holders.set(processId, { secret, cancel });
    return { processId, secret };
  }

  revoke(key: CancelKey): void {
    this.holders.delete(key.processId);
  }

  redeem({ processId, secret }: CancelKey): void {
    const holder = this.holders.get(processId);
    if (holder?.secret.length === secret.length && timingSafeEqual(holder.secret, secret)) holder.cancel();
  }
}
