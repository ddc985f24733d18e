import { isDottedPath, nestsDottedKeys } from '../../catalog/columns.js';
import { SqlError, SqlState } from '../../catalog/errors.js';
import { quoteText } from '../../catalog/quoting.js';
import type { Column, Table } from '../../catalog/table.js';
import { argumentsOf, functionName, typeIdOf } from '../plan/expressions.js';
import { tracer } from '../plan/extra-uses.js';
import { accessesAt, type JsonAccess, type Naming } from '../plan/json-accesses.js';
import { findNodes, type Node } from '../plan/nodes.js';
import type { PlanTree, StoreTable } from '../plan/plan-tree.js';
import { typeIds } from '../plan/types.js';
import { evaluate } from './extra-members.js';
import type { FetchHost } from './scope.js';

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

export async function refuseDottedKeys(
  tree: PlanTree,
  tableByOid: (oid: number) => StoreTable | undefined,
  select: FetchHost['select'] | undefined,
): Promise<void> {
  const trace = tracer(tree, tableByOid, isNesting);
  const lookupsAt = (node: Node): Pick<JsonAccess, 'subject' | 'operand' | 'naming'>[] => {
    // `||` would set the key beside the objects that it is meant to replace.
    const [subject, operand] = functionName(node, tree.builtins) === 'jsonb_concat' ? argumentsOf(node) : [];
    if (operand) return [{ subject, operand, naming: 'names' }];
    return accessesAt(node, tree.builtins).filter(({ kind }) => kind !== 'comparison');
  };
  /** For `o -> 'x' -> 'y'`, that is `o`. */
  const rootOf = (subject: Node | undefined): Node | undefined => {
    const [inner] = subject ? lookupsAt(subject) : [];
    return inner ? rootOf(inner.subject) : subject;
  };
  for (const step of tree.steps) {
    for (const { subject, operand, naming } of findNodes(step.expressions, () => true).flatMap(lookupsAt)) {
      const [stored] = trace(rootOf(subject), step);
      if (!stored || !operand) continue;
      const value = await evaluate(operand, tree, select);
      const keys = typeIdOf(operand) === typeIds.jsonb ? keysAtAnyDepth(value) : keysIn(value, naming);
      const key = keys.find(isDottedPath);
      if (key === undefined) continue;
      const { schema, name } = stored.source.table;
      const steps = key.split('.').map(quoteText).join(' -> ');
      throw new SqlError(
        SqlState.notInPrerequisiteState,
        `${schema}.${name} shows the key ${JSON.stringify(key)} as nested objects, since its object has columns for members`,
        { hint: `Take one step for each part: ${steps}. To find a string in a list, use @>.` },
      );
    }
  }
}
