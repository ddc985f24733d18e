import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { createRequire } from 'node:module';
import pLimit from 'p-limit';
import { SqlError, SqlState } from '../../catalog/errors.js';
import { unlessAborted } from '../../catalog/unless-aborted.js';
import type { Provider, Reply } from './provider.js';

export interface LocalSettings {
  readonly provider: 'local';
  /** A name on the Hugging Face hub, or a path from `folder`. */
  readonly model: string;
  readonly pooling: 'mean' | 'cls';
  readonly dtype: 'fp32' | 'q8';
  /** The folder of the configuration file. The runtime may be installed there. */
  readonly folder: string;
}

export type Outcome = Reply | Pick<SqlError, 'code' | 'message' | 'fields'>;

const program = createRequire(import.meta.url).resolve('#dist/connectors/embeddings/local-process.js');

/** Runs the model in a process of its own, because ONNX Runtime blocks its thread and a fault in it ends the process. */
export class LocalModel implements Provider {
  readonly #oneAtATime = pLimit(1);
  #child: ChildProcess | undefined;
  #closed = false;

  constructor(private readonly settings: LocalSettings) {}

  /** The signal ends the wait at once, but not a download of the model that the call has started. */
  embed(text: string, signal: AbortSignal): Promise<Reply> {
    const asked = this.#oneAtATime(async () => {
      signal.throwIfAborted();
      return this.#ask(text);
    });
    return unlessAborted(asked, signal);
  }

  async close(): Promise<void> {
    this.#closed = true;
    const child = this.#child;
    child?.ref();
    if (child?.kill('SIGKILL')) await once(child, 'exit');
  }

  async #ask(text: string): Promise<Reply> {
    if (this.#closed) throw ended();
    this.#child ??= this.#start();
    const child = this.#child;
    const outcome = await new Promise<Outcome>((resolve) => {
      const settle = (outcome: Outcome): void => {
        child.off('message', settle).off('disconnect', fail);
        child.channel?.unref();
        resolve(outcome);
      };
      const fail = (): void => settle(ended());
      child.on('message', settle).on('disconnect', fail);
      child.channel?.ref();
      child.send(text, (error) => error && fail());
    });
    if ('code' in outcome) throw new SqlError(outcome.code, outcome.message, outcome.fields);
    return outcome;
  }

  /** The child keeps this process alive only while it works. Its output is dropped, as it would spoil the log or MCP. */
  #start(): ChildProcess {
    const child = fork(program, [JSON.stringify(this.settings)], {
      execArgv: [],
      stdio: 'ignore',
      serialization: 'advanced',
    });
    child.unref();
    const forget = (): void => {
      if (this.#child === child) this.#child = undefined;
    };
    return child.on('error', forget).on('disconnect', forget);
  }
}

function ended(): SqlError {
  return new SqlError(SqlState.systemError, "the local embedding model's process ended", {
    hint: 'Try again, which starts it anew. If it keeps ending, check the memory that it has.',
  });
}
