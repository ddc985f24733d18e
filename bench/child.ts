import { fork, type Serializable } from 'node:child_process';
import { once } from 'node:events';
import type { Cleanup } from '../sandbox/cleanup.js';

export type Ask = <Answer>(question: Serializable) => Promise<Answer>;

/** Starts a script of this folder, which answers each message with one. */
export function startChild(script: string, args: readonly string[], cleanup: Cleanup): Ask {
  const child = fork(new URL(script, import.meta.url), args);
  cleanup.defer(() => child.kill());
  return async (question) => {
    child.send(question);
    const [answer] = await once(child, 'message', { signal: AbortSignal.timeout(60_000) });
    return answer;
  };
}
