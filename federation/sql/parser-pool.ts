import { createRequire } from 'node:module';
import type { Piscina } from 'piscina';

/** Parsing a long text takes seconds, so it is done in a thread. The thread that serves all connections stays free. */

/** What takes a few milliseconds to parse, either as tokens or as a few long strings such as vectors. */
const mostInlineCode = 16 * 1024;
const mostInlineText = 256 * 1024;

let threads: Promise<Piscina> | undefined;

export function isLong(sql: string): boolean {
  if (sql.length <= mostInlineCode) return false;
  return sql.length > mostInlineText || codeLength(sql) > mostInlineCode;
}

/** Roughly the memory that parsing takes: a tree of objects for the code, and a few copies of the strings. */
export function parserBytes(sql: string): number {
  return 4 * sql.length + 100 * codeLength(sql);
}

function codeLength(sql: string): number {
  return sql.replace(/'[^']*'/g, "''").length;
}

async function startThreads(): Promise<Piscina> {
  const { Piscina } = await import('piscina');
  return new Piscina({
    filename: createRequire(import.meta.url).resolve('#dist/federation/sql/parser-thread.js'),
    execArgv: [],
    minThreads: 0,
    maxThreads: 2,
    // The parser's memory is given back only when its thread ends.
    idleTimeout: 5000,
  });
}

/**
 * Calls `task`, for a long text in a thread, which is ended if the signal aborts. The task must be one of those in
 * `parser-thread.ts`, and take and return plain data.
 */
export async function withParser<Rest extends unknown[], Result>(
  signal: AbortSignal,
  task: (sql: string, ...rest: Rest) => Result,
  sql: string,
  ...rest: Rest
): Promise<Result> {
  if (!isLong(sql)) return task(sql, ...rest);
  threads ??= startThreads();
  return (await threads).run([task.name, sql, ...rest], { signal }).catch((error: unknown) => {
    throw signal.aborted ? signal.reason : error;
  });
}
