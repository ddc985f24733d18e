import assert from 'node:assert/strict';
import { parse } from 'libpg-query';
import type { Result, TextRow } from './result.js';

/** What counts as the right answer to a statement. */
export interface Expectation extends Result {
  readonly ordered: boolean;
  /** For a LIMIT or OFFSET without ORDER BY: the rows from which any so many will do. */
  readonly candidates?: readonly TextRow[];
}

/** A statement with ORDER BY must sort totally, or its ties could make two right answers differ. */
export async function expectationFor(sql: string, run: (sql: string) => Promise<Result>): Promise<Expectation> {
  const result = await run(sql);
  const node = (await parse(sql)).stmts?.[0]?.stmt;
  const select = node && 'SelectStmt' in node ? node.SelectStmt : {};
  if (select.sortClause) return { ...result, ordered: true };
  if (!select.limitCount && !select.limitOffset) return { ...result, ordered: false };
  const unlimited = sql.replace(/\b(LIMIT|OFFSET) (\$?\d+)(?=[^()]*$)/gi, '$1 CASE WHEN false THEN $2::bigint END');
  return { ...result, ordered: false, candidates: (await run(unlimited)).rows };
}

export function assertAnswer(actual: Result, expected: Expectation): void {
  assert.deepEqual(actual.columns, expected.columns);
  if (!expected.candidates) {
    assertSameLines(encode(actual.rows), encode(expected.rows), expected.ordered);
    return;
  }
  assert.equal(actual.rows.length, expected.rows.length);
  assert.deepEqual({ unexpected: surplus(encode(actual.rows), encode(expected.candidates)) }, { unexpected: [] });
}

export function assertSameLines(actual: readonly string[], expected: readonly string[], ordered: boolean): void {
  const differences = { missing: surplus(expected, actual), unexpected: surplus(actual, expected) };
  assert.deepEqual(differences, { missing: [], unexpected: [] });
  if (ordered) assert.deepEqual(actual, expected);
}

function encode(rows: readonly TextRow[]): string[] {
  return rows.map((row) => JSON.stringify(row));
}

/** The first few lines that `others` lacks or holds fewer times. */
function surplus(lines: readonly string[], others: readonly string[]): string[] {
  const left = new Map<string, number>();
  for (const line of others) left.set(line, (left.get(line) ?? 0) + 1);
  const unmatched = lines.filter((line) => {
    const count = left.get(line) ?? 0;
    left.set(line, count - 1);
    return count <= 0;
  });
  return unmatched.slice(0, 10);
}
