import type { Device, DeviceHandle } from '../postgres/postgres.js';
import { callDevice, type FeedChunk, type FeedOffer, type FeedReply, type FeedRequest } from './messages.js';

/** The worker's end of the feeds: devices that file_fdw reads COPY text from. */

interface Origin {
  readonly scope: number;
  readonly device: number;
  readonly planned: boolean;
  readonly subtransaction: number;
  readonly bytes: Uint8Array | undefined;
  readonly reliance: Reliance | undefined;
}

/** What a feed that relies on settings needs to know when Postgres comes to its end. */
interface Reliance {
  /** Once true it stays so: rows that were passed over meanwhile may leave a LIMIT short. */
  hasChanged(): boolean;
  /** The devices of the statement's feeds that were read to their end before any change. */
  readonly finished: number[];
}

/** A feed's table claims one row a page, so a device's size tells the planner its rows. */
const pageBytes = 8192;
/** Estimates past this change no choice of plan, and would size hash tables for rows that may never come. */
const largestEstimate = 100_000;
/** The C library follows each of COPY's reads with a small one to fill its own buffer. */
const smallRead = 4096;
const space = 0x20;
const newline = 0x0a;

/**
 * COPY parses nothing until its buffer is full. Spaces in the last row's filler column, in place of its newline, fill the
 * buffer, so that Postgres sees these rows without a further read of the store.
 */
function padLastRow(buffer: Uint8Array, length: number): void {
  buffer.fill(space, length - 1);
}

export class FeedDevices {
  private scope = 0;
  private offers: readonly FeedOffer[] = [];
  private planned = false;
  private finished: number[] = [];
  private lastClosed: Origin | undefined;
  private readonly open = new Set<{ readonly origin: Origin; readonly openedIn: number }>();

  constructor(
    private readonly fetch: (request: FeedRequest) => FeedReply,
    private readonly subtransaction: () => number,
    private readonly setting: (name: string) => string | undefined,
  ) {}

  /** Lets the feeds of open cursors notice a SET since the last exchange. */
  beginExchange(scope: number): void {
    for (const { origin } of this.open) origin.reliance?.hasChanged();
    this.beginStep(scope, []);
  }

  beginStep(scope: number, offers: readonly FeedOffer[]): void {
    this.scope = scope;
    this.offers = offers;
    this.finished = [];
    this.beginExecutor(false);
  }

  /** The scans of one executor all open before another executor starts. */
  beginExecutor(planned: boolean): void {
    this.planned = planned;
    this.lastClosed = undefined;
  }

  openScopes(): number[] {
    return [...new Set(Array.from(this.open, ({ origin }) => origin.scope))];
  }

  /** A rescan opens the feed anew, so an abort can close it under a cursor that lives on. file_fdw would never know. */
  wouldLoseScan(aborted: number): boolean {
    return [...this.open].some(({ origin, openedIn }) => origin.subtransaction < aborted && openedIn >= aborted);
  }

  device(device: number, estimatedRows: number): Device {
    const offer = (): FeedOffer | undefined => this.offers.find((candidate) => candidate.device === device);
    return {
      size: () => Math.max(1, Math.min(Math.round(offer()?.rows ?? estimatedRows), largestEstimate)) * pageBytes,
      open: () => {
        // A rescan closes and reopens. It must find the same rows, whichever statement is running by then.
        const rescanned = this.lastClosed?.device === device ? this.lastClosed : undefined;
        this.lastClosed = undefined;
        if (rescanned) return this.handle(rescanned, true);
        const { scope, planned } = this;
        const { bytes, reliesOn } = (planned && offer()) || {};
        const reliance = reliesOn && this.relianceOn(reliesOn);
        return this.handle({ scope, device, planned, bytes, reliance, subtransaction: this.subtransaction() }, false);
      },
    };
  }

  /** Gives the main thread's answer to the question that stands when it is opened. */
  answers(question: () => string | undefined): Device {
    const open = (): DeviceHandle => {
      const reply = this.ask(callDevice, question());
      let position = 0;
      const read = (target: Uint8Array): number | undefined => {
        if (reply === 'failed') return undefined;
        const part = reply.bytes.subarray(position, position + target.length);
        target.set(part);
        position += part.length;
        return part.length;
      };
      return { read, close: () => {} };
    };
    return { size: () => 0, open };
  }

  /** Gives the plan to run in place of one that Postgres has made: empty for the same, and undefined if it is refused. */
  revised(device: number, plan: string): string | undefined {
    const reply = this.scope === 0 ? { bytes: [] } : this.ask(device, plan);
    return reply === 'failed' ? undefined : Buffer.from(reply.bytes).toString();
  }

  private ask(device: number, question: string | undefined): FeedReply {
    return this.fetch({ kind: 'feed', scope: this.scope, device, planned: true, position: 0, question });
  }

  private relianceOn(names: readonly string[]): Reliance {
    const values = names.map(this.setting);
    let changed = false;
    const hasChanged = (): boolean => (changed ||= names.some((name, at) => this.setting(name) !== values[at]));
    return { hasChanged, finished: this.finished };
  }

  private handle(origin: Origin, isRescan: boolean): DeviceHandle {
    const { scope, device, planned } = origin;
    const entry = { origin, openedIn: this.subtransaction() };
    this.open.add(entry);
    let chunk: FeedChunk = { bytes: origin.bytes ?? new Uint8Array(), next: origin.bytes ? 'end' : 'ready' };
    let position = 0;
    let owesNewline = false;
    let { reliance } = origin;
    let outdatedAfter: readonly number[] | undefined;
    const refill = (): boolean => {
      const reply = this.fetch({ kind: 'feed', scope, device, planned, position, outdatedAfter });
      if (reply !== 'failed') chunk = reply;
      return reply !== 'failed';
    };
    return {
      close: () => {
        this.open.delete(entry);
        this.lastClosed = origin;
      },
      read: (target) => {
        if (owesNewline) {
          owesNewline = false;
          target[0] = newline;
          return 1;
        }
        if (chunk.bytes.length === 0 && chunk.next !== 'end' && !refill()) return undefined;
        if (chunk.bytes.length === 0 && reliance) {
          const { hasChanged, finished } = reliance;
          reliance = undefined;
          if (hasChanged()) outdatedAfter = finished;
          else if (!finished.includes(device)) finished.push(device);
          if (outdatedAfter && !refill()) return undefined;
        }
        const part = chunk.bytes.subarray(0, target.length);
        target.set(part);
        position += part.length;
        chunk = { bytes: chunk.bytes.subarray(part.length), next: chunk.next };
        // Whether more rows follow a feed that relies on settings is decided only once Postgres has used these.
        const mustWait = chunk.next === 'unread' || (chunk.next === 'end' && reliance && !isRescan && part.length > 0);
        if (!mustWait || chunk.bytes.length > 0 || target.length <= smallRead) return part.length;
        padLastRow(target, part.length);
        owesNewline = true;
        return target.length;
      },
    };
  }
}
