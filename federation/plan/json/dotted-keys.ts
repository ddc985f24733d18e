import { isDottedPath, nestsDottedKeys } from '../../../catalog/columns.js';
import { SqlError, SqlState } from '../../../catalog/errors.js';
import { quoteText } from '../../../catalog/quoting.js';
import type { Column, Table } from '../../../catalog/table.js';
import { allWithin, type Expression } from '../../postgres/plan/expressions.js';
import { types } from '../../postgres/plan/types.js';
import type { Evaluate } from '../folded-values.js';
import type { PlanTree } from '../plan-tree.js';
import { accessesAt, type JsonAccess, type Naming, operandValue } from './accesses.js';
import { tracer } from './tracer.js';

/** A column that shows `{"a.b": 1}` as `{"a": {"b": 1}}` has the key `a.b` in no row, so asking for it is an error. */

function isNesting(column: Column, { dottedNames, columns }: Table): boolean {
  return dottedNames === true && column.type === 'jsonb' && nestsDottedKeys(column, columns);
}

function keysAtAnyDepth(json: unknown): string[] {
  if (typeof json !== 'object' || json === null) return [];
  return [...(Array.isArray(json) ? [] : Object.keys(json)), ...Object.values(json).flatMap(keysAtAnyDepth)];
}

/** As Postgres prints a jsonpath, every key is quoted. */
function keysIn(operand: unknown, naming: Naming): string[] {
  const texts = [operand].flat().filter((each) => typeof each === 'string');
  if (naming !== 'jsonpath') return texts;
  const strings = Array.from(texts.join().matchAll(/(\.?)("(?:[^"\\]|\\.)*")/g));
  return strings.flatMap(([, dot, quoted]) => (dot ? [JSON.parse(quoted as string)] : []));
}

function lookupsAt(expression: Expression): Pick<JsonAccess, 'subject' | 'operand' | 'naming'>[] {
  // `||` would set the key beside the objects that it is meant to replace.
  const [subject, operand] = expression.functionName === 'jsonb_concat' ? expression.args : [];
  if (operand) return [{ subject, operand, naming: 'names' }];
  return accessesAt(expression).filter(({ kind }) => kind !== 'comparison');
}

/** For `o -> 'x' -> 'y'`, that is `o`. */
function rootOf(subject: Expression | undefined): Expression | undefined {
  const [inner] = subject ? lookupsAt(subject) : [];
  return inner ? rootOf(inner.subject) : subject;
}

/** Fails if the plan looks for a key with dots in such a column. */
export function requireNoDottedKey(tree: PlanTree, evaluate: Evaluate): void {
  const trace = tracer(tree, isNesting);
  for (const node of tree.nodes) {
    for (const { subject, operand, naming } of allWithin(node.expressions).flatMap(lookupsAt)) {
      const [table] = trace(rootOf(subject), node);
      const value = table && operandValue(operand, tree, evaluate);
      const key = (operand.type === types.jsonb ? keysAtAnyDepth(value) : keysIn(value, naming)).find(isDottedPath);
      if (table && key !== undefined) throw dottedKeyError(table.source.table, key);
    }
  }
}

function dottedKeyError({ schema, name }: Table, key: string): SqlError {
  const steps = key.split('.').map(quoteText).join(' -> ');
  return new SqlError(
    SqlState.notInPrerequisiteState,
    `${schema}.${name} shows the key ${JSON.stringify(key)} as nested objects, since its object has columns for members`,
    { hint: `Take one step for each part: ${steps}. To find a string in a list, use @>.` },
  );
}
