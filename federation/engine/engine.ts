import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { setFlagsFromString } from 'node:v8';
import { MessageChannel, Worker } from 'node:worker_threads';
import { SqlError, SqlState } from '../../catalog/errors.js';
import type { Row } from '../../catalog/table.js';
import { withSharedMemory } from '../postgres/shared-memory.js';
import { workerScript } from '../postgres/template.js';
import { type BootOptions, type Exchange, type Seal, Signal, type WorkerMessage } from './messages.js';
import { type ExchangeHandlers, type Result, RunningExchange } from './running-exchange.js';
import { parseRows, queries } from './wire.js';

export interface EngineSite {
  /** The folder in which workers keep their data directories. */
  readonly scratch: string;
  readonly searchPath: string;
}

export const nextTransactionSql = 'pg_catalog.pg_snapshot_xmax(pg_catalog.pg_current_snapshot())::pg_catalog.text';

let compiledModule: WebAssembly.Module | undefined;

/** Without waiting, since the event loop is busy with imports when the first worker starts. */
function postgresModule(): WebAssembly.Module {
  if (compiledModule) return compiledModule;
  // By default V8 optimises code that runs only at the start, which costs a second of CPU just then.
  setFlagsFromString('--wasm-tiering-budget=40000000');
  const folder = dirname(createRequire(import.meta.url).resolve('@electric-sql/pglite'));
  compiledModule = new WebAssembly.Module(withSharedMemory(readFileSync(join(folder, 'pglite.wasm'))));
  return compiledModule;
}

/** Never rejects, as nobody may be waiting. What stays is removed with the scratch folder. */
export function removeFolder(path: string): Promise<void> {
  return rm(path, { recursive: true, force: true }).catch(() => {});
}

function crashError(cause: unknown): SqlError {
  const text = cause instanceof Error ? cause.message : String((cause as { message?: string })?.message ?? cause);
  return /call stack size/.test(text)
    ? new SqlError(SqlState.statementTooComplex, 'the statement or one of its values is nested too deeply')
    : new SqlError(SqlState.internalError, `the SQL engine stopped: ${text}`, { hint: 'Run the statement again.' });
}

/** The main thread's handle on one worker. It takes one command at a time. */
export class Engine {
  /** What the last user left in this Postgres, so that the next can tell whether it needs a reset. */
  sessionState = '';
  /** The id that the first transaction to write anything will get. */
  firstTransaction = '';
  /** How many rows rehearsed writes have left in its tables. */
  deadRows = 0;
  private cancelFlags: readonly Int32Array[] = [];
  private failure: Error | undefined;
  private listener: { message(message: WorkerMessage): void; fail(error: Error): void } | undefined;
  private stopped: Promise<void> | undefined;
  private readonly signals = new Int32Array(new SharedArrayBuffer(Object.keys(Signal).length * 4));
  private readonly feedReplies = new MessageChannel();
  private readonly directory: string;
  private readonly worker: Worker;

  private constructor({ scratch, searchPath }: EngineSite, image: string | undefined, module: WebAssembly.Module) {
    this.directory = join(scratch, `worker-${randomUUID()}`);
    const { directory, signals } = this;
    const feedReplies = this.feedReplies.port2;
    const workerData: BootOptions = { directory, image, searchPath, module, signals, feedReplies };
    this.worker = new Worker(workerScript, {
      workerData,
      transferList: [feedReplies],
      execArgv: [],
      // Postgres checks only its own stack, so the thread's must not run out first.
      resourceLimits: { stackSizeMb: 256 },
    });
    this.worker.on('message', (message: WorkerMessage) => this.listener?.message(message));
    this.worker.on('error', (cause) => void this.stop(crashError(cause)));
    this.worker.on('exit', () => void this.stop(crashError('its thread ended')));
  }

  static async start(site: EngineSite, image: string | undefined): Promise<Engine> {
    const engine = new Engine(site, image, postgresModule());
    await engine.ready();
    return engine;
  }

  get alive(): boolean {
    return this.failure === undefined;
  }

  /** Runs messages that read no feed and give little output. */
  setUp(body: Uint8Array): Promise<Result> {
    const feed = (): Promise<never> => Promise.reject(new Error('setting up reads no rows'));
    return this.exchange(
      { steps: [{ body }], scope: 0 },
      { output: async () => {}, feed, signal: new AbortController().signal },
    );
  }

  /** Sets up by SQL, and rejects with its error. */
  async query(sql: string): Promise<Row[]> {
    const { output, error } = await this.setUp(queries([sql]));
    if (error) throw error;
    return parseRows(output);
  }

  async seal(command: Omit<Seal, 'kind'>): Promise<void> {
    this.worker.postMessage({ kind: 'seal', ...command } satisfies Seal);
    await this.ready();
    this.firstTransaction = (await this.query(`SELECT ${nextTransactionSql}`))[0]?.[0] ?? '';
  }

  /** Rejects only if the worker is lost. */
  exchange(request: Omit<Exchange, 'kind'>, handlers: ExchangeHandlers): Promise<Result> {
    if (this.failure) return Promise.reject(this.failure);
    const { signals, cancelFlags } = this;
    const link = {
      signals,
      cancelFlags,
      feedReplies: this.feedReplies.port1,
      stop: (reason: Error) => void this.stop(reason),
    };
    const exchange = new RunningExchange(link, handlers);
    this.listener = exchange;
    this.worker.postMessage({ kind: 'exchange', ...request } satisfies Exchange);
    return exchange.result;
  }

  stop(reason: Error = crashError('it was shut down')): Promise<void> {
    this.failure ??= reason;
    this.listener?.fail(this.failure);
    this.stopped ??= this.worker.terminate().then(() => removeFolder(this.directory));
    return this.stopped;
  }

  private ready(): Promise<void> {
    return new Promise((resolve, reject) => {
      if (this.failure) reject(this.failure);
      const message = (ready: WorkerMessage): void => {
        if (ready.kind === 'ready') this.cancelFlags = ready.cancelFlags;
        resolve();
      };
      this.listener = { message, fail: reject };
    });
  }
}
