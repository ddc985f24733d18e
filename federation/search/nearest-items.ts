import { SqlError } from '../../catalog/errors.js';
import type { Caller } from '../../catalog/functions.js';
import type { ReadContext, ScanRequest } from '../../catalog/read.js';
import { badArgument, type SearchPlan } from '../../catalog/search.js';
import type { Row } from '../../catalog/table.js';
import { compareText } from '../../catalog/values/compare.js';
import { fieldsOf, type RowTest, rowTest } from '../../catalog/values/evaluate.js';
import type { NearestPlan, NearestRequest } from '../../catalog/vectors.js';
import { metrics } from './distances.js';
import type { NearestQuery } from './nearest-query.js';

export interface NearItem {
  readonly id: string;
  readonly distance: number;
}

export interface NearItems {
  /** The items that pass `where`, by distance and then by id. */
  readonly items: readonly NearItem[];
  /** Whether the table has no other such items. */
  readonly isAll: boolean;
  /** The distance from which items may have ties that only a longer list would hold. */
  readonly unsettledFrom: number;
}

/** Roughly the memory of a `NearItem`, besides the characters of its id. */
const bytesPerItem = 100;

/** The columns to read of each item, with its id first. */
function columnsFor({ id, where }: NearestQuery): string[] {
  return [...new Set([id, ...where.flatMap(fieldsOf).map(({ column }) => column)])];
}

function indexRequest(query: NearestQuery): NearestRequest {
  const { column, vector, distance, where } = query;
  return { column, vector, distance, columns: columnsFor(query), filter: where };
}

/** The scan of an exact search, with the vector as its last column. */
function exactRequest(query: NearestQuery): ScanRequest {
  return { columns: [...columnsFor(query), query.column], filter: query.where, identify: false, order: [] };
}

function itemsIn(query: NearestQuery, rows: readonly Row[], distanceOf: (row: Row, at: number) => number): NearItem[] {
  const passes = rowTest({ kind: 'and', operands: query.where }, columnsFor(query)) as RowTest;
  return rows.flatMap((row, at) => {
    const [id = null] = row;
    const distance = id !== null && passes(row) ? distanceOf(row, at) : Number.NaN;
    return id === null || Number.isNaN(distance) ? [] : { id, distance };
  });
}

function inOrder(items: NearItem[]): NearItem[] {
  return items.sort((left, right) => left.distance - right.distance || compareText(left.id, right.id));
}

/** How an index would give that many items, or why none can. */
function indexPlan(query: NearestQuery, count: number, consistentRead: boolean): NearestPlan | string {
  const plan = query.source.vectors?.plan(indexRequest(query), count, consistentRead);
  if (!plan) return 'it has no vector index';
  if ('obstacle' in plan) return plan.obstacle;
  return count > plan.most ? `its index gives at most ${plan.most} items` : plan;
}

/** How the first list of `nearestItems` is read. */
export function planItems(query: NearestQuery, count: number): SearchPlan {
  const { schema, name } = query.source.table;
  const indexed = indexPlan(query, count, false);
  if (typeof indexed !== 'string') return { ...indexed, path: `${indexed.path} of ${schema}.${name} (approximate)` };
  const exact = query.source.planScan(exactRequest(query), false);
  return { ...exact, path: `${exact.path} of ${schema}.${name} (exact, as ${indexed})` };
}

/** Ever longer lists of the nearest items, for a caller that needs at least `count`: from the index, and then all. */
export async function* nearestItems(
  query: NearestQuery,
  count: number,
  caller: Caller,
  context: ReadContext,
): AsyncGenerator<NearItems> {
  const { vectors } = query.source;
  const plan = indexPlan(query, count, context.consistentRead);
  if (vectors && typeof plan !== 'string') {
    // One more than is needed shows whether the last has ties.
    const sizes = [count + 1, Math.max(count * 10, 100)].map((size) => Math.min(size, plan.most));
    for (const size of new Set(sizes)) {
      const { rows, distances } = await vectors.find(indexRequest(query), size, context);
      const items = inOrder(itemsIn(query, rows, (_, at) => distances[at] ?? Number.NaN));
      const mayGrow = rows.length === size && size < plan.most;
      yield { items, isAll: false, unsettledFrom: mayGrow ? (distances.at(-1) ?? Infinity) : Infinity };
      if (!mayGrow) break;
    }
  }
  yield { items: inOrder(await allItems(query, caller, context)), isAll: true, unsettledFrom: Infinity };
}

async function allItems(query: NearestQuery, caller: Caller, context: ReadContext): Promise<NearItem[]> {
  const { source, column } = query;
  const plan = source.planScan(exactRequest(query), context.consistentRead);
  try {
    caller.admit(source, plan);
  } catch (error) {
    if (!(error instanceof SqlError)) throw error;
    throw new SqlError(
      error.code,
      `no vector index gives "nearest" enough items, and for an exact search ${error.message}`,
      {
        ...error.fields,
        hint: `Give "nearest" a "k" that its index can fill, at most 100 on DynamoDB, or lower pagination_depth. ${error.fields.hint ?? ''}`.trim(),
      },
    );
  }

  const { between } = metrics[query.distance];
  const target = query.vector.map(Math.fround);
  const distanceOf = (row: Row): number => {
    const stored = row.at(-1);
    if (!stored) return Number.NaN;
    const vector = (JSON.parse(stored) as number[]).map(Math.fround);
    if (vector.length === target.length) return between(vector, target);
    const message = `the vector has ${target.length} dimensions, and one in the column "${column}" has ${vector.length}`;
    throw badArgument(message, 'Make it with the model that filled the column.');
  };
  const pages: NearItem[][] = [];
  const reader = source.read(plan, context, ({ rows }) => {
    const items = itemsIn(query, rows, distanceOf);
    caller.hold(items.reduce((bytes, { id }) => bytes + bytesPerItem + id.length, 0));
    pages.push(items);
  });
  await reader.advance(Infinity).finally(() => reader.close());
  return pages.flat();
}
