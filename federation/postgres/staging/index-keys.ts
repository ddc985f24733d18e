import { and, substitute } from '../plan/builders.js';
import type { Expression } from '../plan/expressions.js';
import { decodeExpression } from '../raw/decode-expression.js';
import { type Node, raw, withFields, writeNode } from '../raw/nodes.js';
import { firstUserObjectId } from '../raw/oids.js';

/** The keys of an index on a staged table, as Postgres's catalog holds them. */

/** An expression of a scan as an index would have it, which is the same for every scan of one table. */
export function overIndexedTable(expression: Expression): Expression {
  const fields = { varno: 1, varnullingrels: ['b'], varnosyn: 0, varattnosyn: 0 };
  return substitute(expression, (part) =>
    part.kind === 'column' ? decodeExpression(withFields(part[raw], fields)) : undefined,
  );
}

/** Reading or printing a value of a client's own type can run that client's code, which a superuser must not. */
export function hasClientsType({ type }: Expression): boolean {
  return type[raw] >= firstUserObjectId;
}

/** Postgres would deparse an implicit cast as its bare argument. */
function spelledOut(key: Node): Node {
  const [implicit, explicit] = ['2', '1'];
  const form = ['funcformat', 'coerceformat'].find((name) => key.fields[name] === implicit);
  return form ? withFields(key, { [form]: explicit }) : key;
}

/** The texts that the index routine takes: the index's predicate, if it has one, and its keys. */
export function indexArguments(keys: readonly Expression[], filter: readonly Expression[]): string[] {
  return [filter.length > 0 ? writeNode(and(filter)[raw]) : '', ...keys.map((key) => writeNode(spelledOut(key[raw])))];
}
