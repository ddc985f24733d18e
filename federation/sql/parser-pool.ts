import { createRequire } from 'node:module';
import type { Piscina } from 'piscina';

/** Parsing a long text takes seconds, so it is done in a thread. The thread that serves all connections stays free. */

/** What takes a few milliseconds to parse, either as tokens or as a few long strings such as vectors. */
const mostInlineCode = 16 * 1024;
const mostInlineText = 256 * 1024;
/** Names and comments are matched too, as an apostrophe in one would make the code after it pass for a string. */
const quotedOrComment = /'[^']*'|"[^"]*"|--[^\n]*|\/\*.*?(?:\*\/|$)/gs;

/** Texts past `mostInlineText` can take seconds each. They have threads of their own, so that shorter ones never wait for them. */
const pools: { long?: Promise<Piscina>; huge?: Promise<Piscina> } = {};

export function isLong(sql: string): boolean {
  if (sql.length <= mostInlineCode) return false;
  return sql.length > mostInlineText || codeLength(sql) > mostInlineCode;
}

/** Roughly the memory that parsing takes: a tree of objects for the code, and a few copies of the strings. */
export function parserBytes(sql: string): number {
  return 4 * sql.length + 100 * codeLength(sql);
}

function codeLength(sql: string): number {
  return sql.replace(quotedOrComment, "''").length;
}

async function startThreads(): Promise<Piscina> {
  const { Piscina } = await import('piscina');
  const pool = new Piscina({
    filename: createRequire(import.meta.url).resolve('#dist/federation/sql/parser-thread.js'),
    execArgv: [],
    minThreads: 0,
    maxThreads: 2,
    // The parser's memory is given back only when its thread ends.
    idleTimeout: 5000,
  });
  // A thread that fails with a task rejects that task. One that fails without a task would end the process.
  return pool.on('error', () => {});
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
  const size = sql.length > mostInlineText ? 'huge' : 'long';
  pools[size] ??= startThreads();
  return (await pools[size]).run([task.name, sql, ...rest], { signal }).catch((error: unknown) => {
    throw signal.aborted ? signal.reason : error;
  });
}
