import type { Socket } from 'node:net';
import { type SecureContext, TLSSocket } from 'node:tls';
import { type Frame, FrameReader, type SizeLimit } from './frames.js';
import type { Peer, TextCodec } from './session.js';

/** The socket is read this far ahead of a running statement, which is how a disconnect gets noticed. */
const readAheadBytes = 1024 * 1024;
/** Output is held until a flush or until there is this much. */
const coalesceBytes = 32 * 1024;
/** Closing over unread input resets the connection, and the client might never see its last error. */
const lingerMilliseconds = 1000;

const ready = Promise.resolve();

/** A socket as frames in and messages out, with backpressure both ways. */
export class Wire {
  /** Resolves as soon as either side has ended the conversation. */
  readonly closed: Promise<void>;
  /** The encoding of the strings in the client's messages and in the answers, unless it is UTF-8. */
  encoding: TextCodec | undefined;
  private open = true;
  private readonly frames: FrameReader;
  private held: Uint8Array[] = [];
  private heldBytes = 0;
  private congestion: Promise<void> | undefined;
  private onInput: (() => void) | undefined;
  private onDrain: (() => void) | undefined;
  private onClose: (() => void) | undefined;
  private insteadOfWaiting: (() => void) | undefined;

  constructor(
    private socket: Socket,
    admit?: (bytes: number) => void,
  ) {
    this.frames = new FrameReader(admit);
    this.closed = new Promise((resolve) => {
      this.onClose = resolve;
    });
    socket.setNoDelay(true).setKeepAlive(true, 60_000);
    this.watch(socket);
  }

  get isOpen(): boolean {
    return this.open;
  }

  get isEncrypted(): boolean {
    return this.socket instanceof TLSSocket;
  }

  get peer(): Peer {
    const { socket } = this;
    return {
      // Postgres's type for addresses takes no zone, and shows an IPv4 client as such.
      address: socket.remoteAddress?.replace(/^::ffff:(?=.*\.)|%.*/g, ''),
      port: socket.remotePort,
      tls:
        socket instanceof TLSSocket
          ? { version: socket.getProtocol() ?? '', cipher: socket.getCipher()?.name }
          : undefined,
    };
  }

  get waitEvent(): 'ClientRead' | 'ClientWrite' | undefined {
    if (this.congestion) return 'ClientWrite';
    return this.onInput && 'ClientRead';
  }

  get nextType(): string | undefined {
    return this.frames.nextType;
  }

  /** The next frame, or undefined once the connection is closed. */
  read(limit: SizeLimit): Promise<Frame | undefined> {
    return this.awaitFrame(() => this.frames.next(limit));
  }

  /** The type of the next frame once it has begun to arrive, or undefined once the connection is closed. */
  peekType(): Promise<string | undefined> {
    return this.awaitFrame(() => this.frames.nextType);
  }

  readUntyped(maxBytes: number): Promise<Frame | undefined> {
    return this.awaitFrame(() => this.frames.nextUntyped(maxBytes));
  }

  /** Keeps the bytes without copying them: the caller must not reuse them. */
  send(messages: Uint8Array): void {
    if (!this.open) return;
    this.held.push(messages);
    this.heldBytes += messages.length;
    if (this.heldBytes >= coalesceBytes) this.flush();
  }

  flush(): void {
    const { held, socket } = this;
    const [first] = held;
    if (first === undefined) return;
    this.held = [];
    this.heldBytes = 0;
    if (!socket.write(held.length === 1 ? first : Buffer.concat(held))) {
      this.congestion ??= new Promise((resolve) => {
        this.onDrain = resolve;
      });
    }
  }

  /** Resolves when the client is ready for more, or gone. */
  drained(): Promise<void> {
    if (this.congestion) this.insteadOfWaiting?.();
    return this.congestion ?? ready;
  }

  /** Calls `close`, which must close this wire, now or as soon as the client would have to be waited for. */
  stopWaiting(close: () => void): void {
    this.insteadOfWaiting = close;
    if (this.waitEvent) close();
  }

  /** Sends the held output in plaintext, and all later output under TLS. Resolves when the handshake is over, or the connection. */
  async encrypt(secureContext: SecureContext): Promise<void> {
    this.flush();
    this.socket.removeAllListeners('data');
    this.socket = new TLSSocket(this.socket, { isServer: true, secureContext, ALPNProtocols: ['postgresql'] });
    this.watch(this.socket);
    await Promise.race([new Promise((resolve) => this.socket.once('secure', resolve)), this.closed]);
  }

  /** Frees the socket at once, whatever is unsent. */
  drop(): void {
    this.socket.destroy();
    this.close();
  }

  close(): void {
    if (!this.open) return;
    this.open = false;
    const { socket } = this;
    if (socket.writable) {
      this.flush();
      socket.end().resume();
    }
    setTimeout(() => socket.destroy(), lingerMilliseconds).unref();
    this.relieve();
    this.onInput?.();
    this.onClose?.();
  }

  private watch(socket: Socket): void {
    socket.on('data', (chunk: Buffer) => this.receive(chunk));
    socket.on('drain', () => this.relieve());
    for (const event of ['end', 'error', 'close']) socket.on(event, () => this.close());
  }

  private async awaitFrame<T>(take: () => T | undefined): Promise<T | undefined> {
    // A client that does not read its answers gets no new ones.
    if (this.congestion) await this.drained();
    while (this.open) {
      const frame = take();
      if (frame) return frame;
      this.socket.resume();
      await new Promise<void>((resolve) => {
        this.onInput = resolve;
        this.insteadOfWaiting?.();
      });
      this.onInput = undefined;
    }
    return undefined;
  }

  private receive(chunk: Buffer): void {
    if (!this.open) return;
    this.frames.push(chunk);
    if (this.frames.buffered >= readAheadBytes) this.socket.pause();
    this.onInput?.();
  }

  private relieve(): void {
    this.congestion = undefined;
    this.onDrain?.();
  }
}
