import type { Snapshot } from '../schema/snapshot.js';
import { constantsApart } from '../sql/constants-apart.js';
import { parseStatements, type Query, type Statement } from '../sql/statements.js';
import { asSent } from '../sql/text.js';

/** The classify stage: splits a text into statements, unless it or a plain query of its shape has been parsed before. */
export function classify(sql: string, snapshot: Snapshot): Statement[] {
  const byText = snapshot.memo<Statement[]>('statements');
  const known = byText.get(sql);
  if (known) return known;
  const byShape = snapshot.memo<Query>('statement shapes');
  const shape = constantsApart(sql)?.shape;
  const alike = shape === undefined ? undefined : byShape.get(shape);
  if (alike) return [{ ...alike, text: asSent(sql) }];

  const statements = parseStatements(sql, snapshot.isStoreTable);
  byText.set(sql, statements);
  const [only, ...others] = statements;
  const runsAsSent = only?.kind === 'query' && others.length === 0 && sql.trim().replace(/;$/, '') === only.text.sql;
  if (shape !== undefined && runsAsSent && only.intent === 'read') byShape.set(shape, only);
  return statements;
}
