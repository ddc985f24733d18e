import type { Predicate } from '../../../catalog/predicate.js';
import { canEvaluate, fieldsOf, rowTest } from '../../../catalog/values/evaluate.js';
import { type MisfitHandling, rowDecoder } from './decode.js';
import { type Parts, partsOf } from './entity.js';
import type { Item } from './item.js';
import type { DynamoModel } from './table.js';

/** Gives the parts of an item that belongs to the table and may satisfy the filter, and undefined for any other. */
type Matcher = (item: Item) => Parts | undefined;

/**
 * Rechecks on decoded values whatever can be judged here, since DynamoDB's filters are mostly supersets. An item whose
 * match depends on a misfit is kept if misfits are marked, and is otherwise an error.
 */
export function matcherFor(model: DynamoModel, filter: readonly Predicate[], handling?: MisfitHandling): Matcher {
  const belongs: Matcher = (item) => partsOf(model.entity, item);
  const columns = recheckedColumns(filter);
  const passes = rowTest(evaluablePart({ kind: 'and', operands: filter }), columns);
  if (filter.length === 0 || !passes) return belongs;

  const decode = rowDecoder(model, columns, handling);
  return (item) => {
    const parts = belongs(item);
    return parts && passes(decode(item, parts)) ? parts : undefined;
  };
}

export function recheckedColumns(filter: readonly Predicate[]): string[] {
  return [...new Set(filter.flatMap((predicate) => fieldsOf(evaluablePart(predicate))).map(({ column }) => column))];
}

/** Negations are at the leaves, so taking a leaf for true can only let more rows through. */
function evaluablePart(predicate: Predicate): Predicate {
  if ('operands' in predicate) return { kind: predicate.kind, operands: predicate.operands.map(evaluablePart) };
  return canEvaluate(predicate) ? predicate : { kind: 'and', operands: [] };
}
