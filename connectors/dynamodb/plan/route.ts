import type { Predicate, Verdict } from '../../../catalog/predicate.js';
import type { ScanRequest } from '../../../catalog/read.js';
import { canEvaluate, fieldsOf } from '../../../catalog/values/evaluate.js';
import { hasKey, holds, type Index } from '../model/layout.js';
import { recheckedColumns } from '../model/matcher.js';
import { attributesFor, type TableModel } from '../model/table.js';
import { RecentWrites } from '../recent-writes.js';
import { boxesOf } from './boxes.js';
import { all, attributesIn, type Condition, fitsLimits, isConstant } from './expression.js';
import { entityFilters, filterOf } from './filter.js';
import { isGet, type KeyRange } from './key-ranges.js';

/** How items are fetched from one index, whichever of its key ranges are read. */
export interface Route {
  readonly index: Index;
  readonly filter: Condition;
  /** What to project. Undefined means whole items. */
  readonly attributes: ReadonlySet<string> | undefined;
  /** Whether the index lacks some attributes, so that its items are then fetched from the table. */
  readonly thenTable: boolean;
  /** Whether the index may lack recent writes, whose items are then fetched from the table. */
  readonly mayLag?: boolean;
  readonly verdicts: readonly Verdict[];
}

export function isWhole({ standing, audit }: Index): boolean {
  return ['whole', 'presumed'].includes(audit.outcome ?? standing);
}

export function usableIndexes({ layout }: TableModel, consistentRead: boolean): Index[] {
  const usable = (index: Index): boolean => index.ready && isWhole(index) && !(index.global && consistentRead);
  return [layout.primary, ...layout.secondary.filter(usable)];
}

export function routeOf(model: TableModel, index: Index, request: ScanRequest, byKey: boolean): Route {
  // An item's version is all of it.
  const attributes = request.versioned
    ? undefined
    : attributesFor(model, [...request.columns, ...recheckedColumns(request.filter)], index);
  const thenTable = attributes ? [...attributes].some((name) => !holds(index, name)) : index.projected !== undefined;
  const canSend = (condition: Condition): boolean => isSendable(index, byKey, condition);

  let filter = all(...entityFilters(model).filter(canSend));
  const verdicts = request.filter.map((predicate): Verdict => {
    const { condition, refusal } = filterOf(model, index, predicate);
    const sendable = canSend(condition) && !isConstant(condition);
    const fits = !sendable || fitsLimits(all(filter, condition));
    if (sendable && fits) filter = all(filter, condition);

    const narrowsKeys = byKey && narrows(model, index, predicate);
    const hasForm = narrowsKeys || (fits && !(refusal && isConstant(condition)));
    if (!hasForm)
      return { trust: 'local', reason: refusal ?? "the filter would pass DynamoDB's limits on expressions" };
    if (canEvaluate(predicate)) return { trust: 'exact' };
    if (!narrowsKeys && !sendable) return { trust: 'local', reason: 'this way of reading cannot filter on it' };
    const nested = fieldsOf(predicate).some(({ path }) => path.length > 0);
    return { trust: 'superset', reason: refusal ?? `Postgres judges ${nested ? 'values of other types' : 'the rest'}` };
  });
  const mayLag = index.global && RecentWrites.to(model.layout) !== undefined;
  return { index, filter, attributes, thenTable, mayLag, verdicts };
}

/** An attribute that an index lacks reads as missing, and a Query may not filter on the keys it goes by. */
export function isSendable(index: Index, byKey: boolean, condition: Condition): boolean {
  return attributesIn(condition).every((name) => holds(index, name) && !(byKey && hasKey(index, name)));
}

export function narrows(model: TableModel, index: Index, predicate: Predicate): boolean {
  return boxesOf(model, index, predicate).every((box) =>
    [...box.values()].some(({ spans }) => spans.every(({ low, high }) => low || high)),
  );
}

/** The access path as EXPLAIN shows it. */
export function describeRoute(
  { index, thenTable, mayLag }: Pick<Route, 'index' | 'thenTable' | 'mayLag'>,
  ranges: readonly KeyRange[] | undefined,
  many: boolean,
): string {
  if (ranges?.length === 0) return 'Nothing (no key can match)';
  if (ranges?.every((range) => isGet(index, range))) return many ? 'BatchGetItem' : 'GetItem';
  const where = index.name === undefined ? '' : ` on index ${index.name}`;
  const sequel = thenTable || mayLag ? `, then BatchGetItem${thenTable ? '' : ' of items just written'}` : '';
  return `${ranges ? 'Query' : 'Scan'}${where}${sequel}`;
}
