import { and, substitute } from '../plan/builders.js';
import type { Expression } from '../plan/expressions.js';
import { decodeExpression } from '../raw/decode-expression.js';
import { raw, withFields, writeNode } from '../raw/nodes.js';

/** The keys of an index on a staged table, as Postgres's catalog holds them. */

/** An expression of a scan as an index would have it, which is the same for every scan of one table. */
export function overIndexedTable(expression: Expression): Expression {
  const fields = { varno: 1, varnullingrels: ['b'], varnosyn: 0, varattnosyn: 0 };
  return substitute(expression, (part) =>
    part.kind === 'column' ? decodeExpression(withFields(part[raw], fields)) : undefined,
  );
}

/** The texts that the index routine takes: the keys' columns, types and expressions, and the index's predicate. */
export function indexArguments(keys: readonly Expression[], filter: readonly Expression[]): string[] {
  const computed = keys.flatMap((key) => (key.kind === 'column' ? [] : [key[raw]]));
  return [
    `{${keys.map((key) => (key.kind === 'column' ? key.number : 0))}}`,
    `{${keys.map(({ type }) => type[raw])}}`,
    computed.length > 0 ? writeNode(computed) : '',
    filter.length > 0 ? writeNode(and(filter)[raw]) : '',
  ];
}
