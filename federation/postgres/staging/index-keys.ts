import { substitute } from '../plan/builders.js';
import type { Expression } from '../plan/expressions.js';
import { decodeExpression } from '../raw/decode-expression.js';
import { raw, withFields, writeNode } from '../raw/nodes.js';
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

/** An expression as the index routine takes it. An implicit cast is made explicit, or Postgres would deparse only its argument. */
export function indexText({ [raw]: node }: Expression): string {
  const [implicit, explicit] = ['2', '1'];
  const form = ['funcformat', 'coerceformat'].find((name) => node.fields[name] === implicit);
  return writeNode(form ? withFields(node, { [form]: explicit }) : node);
}
