import { once } from 'node:events';
import { connect } from 'node:net';
import pg from 'pg';
import sasl from 'pg/lib/crypto/sasl.js';
import { serialize } from 'pg-protocol';
import { onTestFinished } from 'vitest';
import { FrameReader } from '../../protocol/frames.js';
import { defaultLimits } from '../../protocol/limits.js';
import { listen } from '../../protocol/listener.js';
import { createVerifier } from '../../protocol/scram.js';

export function int32(value) {
  const bytes = Buffer.alloc(4);
  bytes.writeInt32BE(value);
  return bytes;
}

export function frame(type, ...parts) {
  const body = Buffer.concat(parts.map((part) => Buffer.from(part)));
  return Buffer.concat([Buffer.from(type), int32(body.length + 4), body]);
}

export const sslRequest = frame('', int32(80877103));
export const cancelRequest = (key) => frame('', int32(80877102), key);

export function startup(parameters = {}, minor = 0) {
  const pairs = Object.entries({ user: 'pgspan', ...parameters }).flat();
  return frame('', int32((3 << 16) | minor), `${pairs.join('\0')}\0\0`);
}

const description = frame('T', [0, 1], 'echo\0', int32(0), [0, 0], int32(25), [255, 255], int32(-1), [0, 0]);
const row = (value) => frame('D', [0, 1], int32(Buffer.byteLength(value)), value);
const complete = frame('C', 'SELECT 1\0');
const report = (code, message, fields = {}) => ({ code, message, fields });

/** Echoes a statement, or its first parameter, as one row. The statements in `script` do something else. */
class ScriptedSession {
  status = 'I';
  calls = [];
  floodedRows = 0;

  script = {
    begin: () => {
      this.status = 'T';
    },
    error: () => Promise.reject(report('42703', 'no column\0Hx', { hint: 'Try _extra.', position: '8' })),
    fatal: () => Promise.reject(report('58000', 'the worker died', { severity: 'FATAL' })),
    bug: () => Promise.reject(Object.assign(new Error('secret'), { code: 'EPIPE' })),
    notice: () => this.output.notice(report('01000', 'careful', { severity: 'WARNING' })),
    hang: () =>
      new Promise((resolve, reject) => {
        this.release = resolve;
        this.interrupt = reject;
      }),
    flood: async () => {
      for (; this.floodedRows < 1000; this.floodedRows++) await this.output.write(row('x'.repeat(65_536)));
    },
  };

  constructor(login, output) {
    this.login = login;
    this.output = output;
    output.parameterStatus('server_version', '18.0');
  }

  async run(sql, value) {
    await new Promise(setImmediate);
    await this.script[sql]?.();
    await this.output.write(row(value));
    await this.output.write(complete);
  }
  async query(sql) {
    this.calls.push('query');
    await this.output.write(description);
    await this.run(sql, sql);
  }
  async parse(_name, sql, types) {
    this.calls.push('parse');
    this.parsed = { sql, types };
  }
  async bind(binding) {
    this.calls.push('bind');
    this.binding = binding;
  }
  async describe(kind) {
    this.calls.push(`describe ${kind}`);
    await this.output.write(description);
  }
  async execute(_portal, maxRows, syncFollows) {
    this.calls.push(`execute ${maxRows} ${await syncFollows()}`);
    await this.run(this.parsed.sql, this.binding.parameters[0] ?? this.parsed.sql);
  }
  async close(kind, name) {
    this.calls.push(`close ${kind} ${name}`);
  }
  async sync() {
    this.calls.push('sync');
  }
  async fail() {
    this.calls.push('fail');
    if (this.status === 'T') this.status = 'E';
  }
  cancel() {
    this.calls.push('cancel');
    this.interrupt?.(report('57014', 'canceled'));
  }
  async end() {
    this.calls.push('end');
  }
}

export class RawClient {
  frames = new FrameReader();

  constructor(socket) {
    this.socket = socket;
    this.chunks = socket[Symbol.asyncIterator]();
  }

  send(...messages) {
    this.socket.write(Buffer.concat(messages));
    return this;
  }

  async next() {
    for (;;) {
      const message = this.frames.next(() => Infinity);
      if (message) return message;
      const { value, done } = await this.chunks.next();
      if (done) return undefined;
      this.frames.push(value);
    }
  }

  /** The types of the messages up to one of this type or the end, with each error's code and each status. */
  async until(last = 'Z') {
    const seen = [];
    for (let message = await this.next(); message; message = await this.next()) {
      const { type, body } = message;
      if (type === 'K') this.key = body;
      if (type === 'E') seen.push(`E:${/\0C(\w{5})\0/.exec(body.toString())[1]}`);
      else seen.push(type === 'Z' ? `Z:${body}` : type);
      if (type === last) return seen.join(' ');
    }
    return [...seen, 'closed'].join(' ');
  }

  /** Goes as far as the server's challenge. */
  async challenge(packet) {
    await this.send(packet).until('R');
    this.scram = sasl.startSession(['SCRAM-SHA-256']);
    this.send(serialize.sendSASLInitialResponseMessage(this.scram.mechanism, this.scram.response));
    return (await this.next()).body.subarray(4).toString();
  }

  async logIn(packet = startup()) {
    const serverFirst = await this.challenge(packet);
    await sasl.continueSession(this.scram, 'secret', serverFirst);
    return this.send(serialize.sendSCRAMClientFinalMessage(this.scram.response)).until();
  }
}

export async function startScripted({ password = 'secret', limits = {}, beforeOpen = () => {}, ...service } = {}) {
  const sessions = [];
  const errors = [];
  const verifier = createVerifier(password);
  const listener = await listen('127.0.0.1', 0, {
    database: 'pgspan',
    verifierOf: (user) => (user === 'pgspan' ? verifier : undefined),
    async openSession(login, output) {
      await beforeOpen();
      sessions.push(new ScriptedSession(login, output));
      return sessions.at(-1);
    },
    limits: { ...defaultLimits, ...limits },
    log: { debug() {}, warn() {}, error: ({ err }) => errors.push(err) },
    allowsPlaintext: () => true,
    ...service,
  });
  const sockets = [];
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    return listener.close();
  });
  const address = { host: '127.0.0.1', port: listener.port };

  async function raw() {
    const socket = connect({ ...address, noDelay: true });
    sockets.push(socket);
    await once(socket, 'connect');
    return new RawClient(socket);
  }

  return {
    ...listener,
    sessions,
    errors,
    raw,
    async loggedIn() {
      const client = await raw();
      await client.logIn();
      return client;
    },
    async pg(options = {}) {
      const client = new pg.Client({
        ...address,
        user: 'pgspan',
        database: 'pgspan',
        password,
        ssl: false,
        ...options,
      });
      client.on('error', () => {});
      await client.connect();
      return client;
    },
  };
}
