import { isDeepStrictEqual } from 'node:util';
import { SqlError, SqlState } from '../../catalog/errors.js';
import type { Distance, ReadContext } from '../../catalog/read.js';
import type { NearestPlan, NearestRequest, Neighbours, VectorSearch } from '../../catalog/vectors.js';
import { rowDecoder } from './model/decode.js';
import type { Parts } from './model/entity.js';
import { identityOf } from './model/layout.js';
import type { TableModel } from './model/table.js';
import type { Condition } from './plan/expression.js';
import { indexesOn, maxTopK, type NearestStrategy, planNearest } from './plan/plan-nearest.js';
import { Refusal } from './plan/stored-form.js';
import { CheckedRequests } from './read/checked-requests.js';
import type { ItemChecks } from './read/item-checks.js';
import type { LayoutWatch } from './read/layout-watch.js';
import type { Hit } from './read/requests.js';
import { untilSearchable } from './read/until-searchable.js';

export class DynamoVectors implements VectorSearch {
  /** Set once DynamoDB has refused an operator other than `=`, as it does where the others have not been released. */
  #takesOnlyEqualities = false;

  constructor(
    private readonly model: TableModel,
    private readonly watch: LayoutWatch,
    private readonly checks: ItemChecks,
  ) {}

  distances(column: string): Distance[] {
    return [...new Set(indexesOn(this.model, column).map(({ distance }) => distance))];
  }

  plan(request: NearestRequest, count: number, consistentRead: boolean): NearestPlan | { obstacle: string } {
    const strategy = planNearest(this.model, request, count, consistentRead);
    return strategy instanceof Refusal ? { obstacle: strategy.reason } : strategy.plan;
  }

  async find(request: NearestRequest, count: number, context: ReadContext): Promise<Neighbours> {
    const { model } = this;
    const strategy = planNearest(model, request, count, context.consistentRead);
    if (strategy instanceof Refusal) throw new Error(`a search that was planned cannot be made: ${strategy.reason}`);
    const requests = new CheckedRequests(model, this.watch, context);
    const matches = this.checks.matcherFor({ ...request, filter: strategy.applied }, strategy.attributes);
    const membersAmong = async (asked: number): Promise<(Hit & { parts: Parts })[]> => {
      const { hits, isFull } = await this.#search(requests, strategy, request.vector, asked);
      const members = hits.flatMap((hit) => {
        const parts = matches(hit.item);
        return parts ? [{ ...hit, parts }] : [];
      });
      // The items of other entities, and those deleted since the index last heard, take up places.
      return members.length < count && isFull && asked < maxTopK ? membersAmong(maxTopK) : members.slice(0, count);
    };

    const found = count < 1 ? [] : await requests.checked(() => membersAmong(Math.min(Math.ceil(count), maxTopK)));
    const decode = rowDecoder(model, request.columns, request.marksMisfits);
    return {
      rows: found.map(({ item, parts }) => decode(item, parts)),
      ids: found.map(({ item }) => identityOf(item, model.layout.primary.keys)),
      distances: found.map(({ score }) => (request.distance === 'inner product' ? -score : score)),
    };
  }

  async #search(
    requests: CheckedRequests,
    { index, condition, equalities, attributes, thenTable }: NearestStrategy,
    vector: readonly number[],
    count: number,
  ): Promise<{ hits: Hit[]; isFull: boolean }> {
    const { keys } = requests.layout.primary;
    const projected = thenTable ? new Set(keys.map(({ name }) => name)) : attributes;
    const { signal } = requests.context;
    const send = (condition: Condition): Promise<Hit[]> => {
      const query = { index: index.name, vector, count, condition, attributes: projected };
      const search = (): Promise<Hit[]> => requests.alongside(requests.searchVectors(query), index);
      return untilSearchable(search, signal, () => this.watch.confirm([index], signal));
    };
    // The rows are checked again, so the equalities alone only cost places among the nearest.
    const fallBack = (error: unknown): Promise<Hit[]> => {
      const isRefusal =
        error instanceof SqlError && error.code === SqlState.systemError && /SearchCondition/.test(error.message);
      if (!isRefusal || isDeepStrictEqual(condition, equalities)) throw error;
      this.#takesOnlyEqualities ||= !/too many/.test(error.message);
      requests.context.remark?.('DynamoDB refused the condition, so only its equalities were sent');
      return send(equalities);
    };
    const hits = await (this.#takesOnlyEqualities ? send(equalities) : send(condition).catch(fallBack));
    const isFull = hits.length === count;
    if (!thenTable) return { hits, isFull };

    const scores = new Map(hits.map(({ item, score }) => [identityOf(item, keys), score]));
    const items = await requests.batchGet(
      hits.map(({ item }) => item),
      attributes,
    );
    return { hits: items.map((item) => ({ item, score: scores.get(identityOf(item, keys)) as number })), isFull };
  }
}
