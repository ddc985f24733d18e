import { setImmediate } from 'node:timers/promises';
import { bindComplete, closeComplete, errorResponse, parseComplete, readyForQuery } from './backend.js';
import { isFatal, type Log, toReport } from './errors.js';
import type { Frame, SizeLimit } from './frames.js';
import { decodeRequest, Frontend, type FrontendMessage } from './frontend.js';
import type { Session } from './session.js';
import type { Wire } from './wire.js';

/** The messages that are answered with ReadyForQuery, whether they succeed or not. */
const cycleEnds = new Set<string>([Frontend.query, Frontend.sync, Frontend.functionCall]);
/** Messages that have arrived together may need no waiting at all, so other connections get a turn after so many. */
const messagesPerTurn = 500;

/** The simple and extended query protocols, from the first ReadyForQuery on. */
export class Conversation {
  private skippingToSync = false;
  /** Whether all that the client has asked for is answered, up to ReadyForQuery. */
  private idle = true;
  private onStop: (() => void) | undefined;

  constructor(
    private readonly wire: Wire,
    private readonly session: Session,
    private readonly log: Log,
  ) {}

  /** Resolves when the client has left, and rejects with an error that ends the connection. */
  async run(limit: SizeLimit): Promise<void> {
    this.announceReady();
    for (let count = 1; ; count++) {
      if (count % messagesPerTurn === 0) await setImmediate();
      const frame = await this.wire.read(limit);
      if (!frame || frame.type === Frontend.terminate) return;
      if (this.idle && (this.onStop || frame.type === Frontend.flush)) continue;
      this.idle = false;
      if (frame.type === Frontend.sync) this.skippingToSync = false;
      if (!this.skippingToSync) await this.answer(frame);
      // The client's Flush is skipped too, and it may be waiting for the error before it sends Sync.
      if (this.skippingToSync && this.wire.nextType === undefined) this.wire.flush();
    }
  }

  /** Answers nothing past the next ReadyForQuery, and resolves there. */
  stop(): Promise<void> {
    return new Promise((resolve) => {
      this.onStop = resolve;
      if (this.idle) resolve();
    });
  }

  private async answer(frame: Frame): Promise<void> {
    const endsCycle = cycleEnds.has(frame.type);
    let request: FrontendMessage | undefined;
    try {
      request = decodeRequest(frame, this.wire.encoding);
      await this.perform(request);
    } catch (error) {
      // Ending the session fails its running call, which is no news to anybody.
      if (!this.wire.isOpen) return;
      const report = toReport(error, this.log);
      if (isFatal(report)) throw report;
      this.wire.send(errorResponse(report, this.wire.encoding));
      this.skippingToSync = !endsCycle;
      if (!request) {
        await this.session.fail();
        if (endsCycle && this.wire.isOpen) await this.session.sync();
      }
    }
    if (endsCycle) this.announceReady();
  }

  private async perform(request: FrontendMessage): Promise<void> {
    const { session, wire } = this;
    switch (request.kind) {
      case 'query':
        return session.query(request.sql);
      case 'parse':
        await session.parse(request.statement, request.sql, request.types);
        return wire.send(parseComplete);
      case 'bind':
        await session.bind(request.binding);
        return wire.send(bindComplete);
      case 'describe':
        return session.describe(request.target, request.name, wire.nextType === Frontend.execute);
      case 'execute':
        return session.execute(request.portal, request.maxRows, async () => (await wire.peekType()) === Frontend.sync);
      case 'close':
        await session.close(request.target, request.name);
        return wire.send(closeComplete);
      case 'sync':
        return session.sync();
      case 'flush':
        return wire.flush();
      case 'copy':
        // The tail of a COPY that has already failed.
        return;
    }
  }

  private announceReady(): void {
    this.wire.send(readyForQuery[this.session.status]);
    this.wire.flush();
    this.idle = true;
    this.onStop?.();
  }
}
