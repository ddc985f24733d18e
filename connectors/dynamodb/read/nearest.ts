// Searches a vector index.

import { isDeepStrictEqual } from 'node:util';
import { SqlError, SqlState } from '../../../catalog/errors.js';
import type { ReadContext } from '../../../catalog/read.js';
import type { NearestRequest, Neighbours } from '../../../catalog/vectors.js';
import type { Requests, VectorHit } from '../client/requests.js';
import { identityOf, namesOf } from '../model/layout.js';
import { maxTopK } from '../model/limits.js';
import { planNearest, type VectorPlan } from '../plan/nearest.js';
import { Obstacle } from '../plan/stored-form.js';
import { CheckedRequests } from './checked-requests.js';
import { type OpenTable, pageMaker } from './rows.js';

export async function findNearest(
  table: OpenTable,
  request: NearestRequest,
  count: number,
  context: ReadContext,
): Promise<Neighbours> {
  const plan = planNearest(table.model, request, count, context.consistentRead);
  if (plan instanceof Obstacle) throw new Error(`a search that was planned cannot be made: ${plan.obstacle}`);
  const pageOf = pageMaker(table, { ...request, filter: plan.applied, identify: true }, plan.attributes);
  const requests = new CheckedRequests(table, context);
  const { keys } = requests.layout.primary;

  const nearestAmong = async (asked: number): Promise<Neighbours> => {
    const hits = await search(table, requests, plan, request.vector, asked);
    const listed = hits.map(({ item }) => item);
    const items = plan.thenTable ? await requests.getItems('BatchGetItem', listed, plan.attributes) : listed;
    let kept = 0;
    const { rows, ids = [] } = pageOf(items, () => ++kept <= count);
    // The items of other entities, and those deleted since the index last heard, take up places.
    if (kept < count && hits.length === asked && asked < maxTopK) return nearestAmong(maxTopK);
    const sign = request.distance === 'inner product' ? -1 : 1;
    const distances = new Map(hits.map(({ item, score }) => [identityOf(item, keys), sign * score]));
    return { rows, ids, distances: ids.map((id) => distances.get(id) as number) };
  };
  if (count < 1) return { rows: [], ids: [], distances: [] };
  return requests.checked(() => nearestAmong(Math.min(Math.ceil(count), maxTopK)));
}

/** If DynamoDB refuses the condition, only its equalities are sent. The items are filtered again anyway. */
async function search(
  table: OpenTable,
  requests: Requests,
  plan: VectorPlan,
  vector: readonly number[],
  count: number,
): Promise<VectorHit[]> {
  const { index, equalities, thenTable } = plan;
  const attributes = thenTable ? new Set(namesOf(requests.layout.primary.keys)) : plan.attributes;
  const condition = table.searchesByEqualities ? equalities : plan.condition;
  try {
    return await requests.searchVectors({ index, vector, count, condition, attributes });
  } catch (error) {
    const isRefusal =
      error instanceof SqlError && error.code === SqlState.systemError && /SearchCondition/.test(error.message);
    if (!isRefusal || isDeepStrictEqual(condition, equalities)) throw error;
    table.searchesByEqualities ||= !/too many/.test(error.message);
    requests.context.remark?.('DynamoDB refused the condition, so only its equalities were sent');
    return requests.searchVectors({ index, vector, count, condition: equalities, attributes });
  }
}
