import type { Connection } from '../connection/connection.js';
import { requireRoom } from '../engine/memory.js';
import { type Classified, classifyText } from '../sql/classified.js';
import { constantsApart } from '../sql/constants-apart.js';
import { isLong, parserBytes } from '../sql/parser-pool.js';
import type { Query } from '../sql/statements.js';
import { asSent } from '../sql/text.js';

/** The classify stage: splits a text into statements, unless it or a query of its shape has been parsed before. */
export async function classify(
  sql: string,
  { lease: { snapshot }, shared }: Connection,
  signal: AbortSignal,
): Promise<readonly Classified[]> {
  if (isLong(sql)) requireRoom(shared.memory, 0, parserBytes(sql));
  const byText = snapshot.memo<Classified[]>('statements');
  const known = byText.get(sql);
  if (known) return known;
  const byShape = snapshot.memo<Classified & Query>('statement shapes');
  const shape = constantsApart(sql)?.shape;
  const alike = shape === undefined ? undefined : byShape.get(shape);
  if (alike) return [{ ...alike, text: asSent(sql) }];

  const statements = await classifyText(sql, snapshot.tableNames, signal);
  byText.set(sql, statements);
  const only = statements.length === 1 ? statements[0] : undefined;
  const runsAsSent = only?.kind === 'query' && only.parsed && sql.trim().replace(/;$/, '') === only.text.sql;
  if (shape !== undefined && runsAsSent) byShape.set(shape, only);
  return statements;
}
