import type * as contract from '../../catalog/read.js';
import type { AggregatePushdown, KeyLookups, Source } from '../../catalog/source.js';
import type { Table } from '../../catalog/table.js';
import type { VectorSearch } from '../../catalog/vectors.js';
import type { Client } from './client.js';
import { describeTable } from './discovery/describe.js';
import type { TableModel } from './model/table.js';
import { auditingRoute } from './plan/audit.js';
import { keysPerBatch } from './plan/estimate.js';
import { planCount } from './plan/plan-count.js';
import { planLookup } from './plan/plan-lookup.js';
import { isOneGet, planRead, type ReadStrategy } from './plan/plan-read.js';
import { auditing, checkingAlongside } from './read/auditing.js';
import { CheckedRequests } from './read/checked-requests.js';
import { type Cursor, Cursors } from './read/cursors.js';
import { drain } from './read/in-parallel.js';
import { ItemChecks } from './read/item-checks.js';
import { LayoutWatch } from './read/layout-watch.js';
import { startLookup } from './read/lookup.js';
import { pageMaker } from './read/pages.js';
import { CursorReader } from './read/reader.js';
import { spellingsReader } from './read/spellings-reader.js';
import { DynamoVectors } from './vectors.js';
import type { DynamoWriter } from './write/writer.js';

/** Below this many items, one more scan segment costs more in requests than it saves in time. */
const itemsPerSegment = 250;

export class DynamoSource implements Source {
  readonly table: Table;
  readonly slices = true;
  readonly vectors: VectorSearch | undefined;
  readonly #watch: LayoutWatch;
  readonly #checks: ItemChecks;
  #lastGet: { readonly request: contract.ScanRequest; readonly strategy: ReadStrategy } | undefined;

  constructor(
    readonly model: TableModel,
    readonly client: Client,
    readonly writer: DynamoWriter,
  ) {
    this.table = describeTable(model);
    this.#watch = new LayoutWatch(model, client);
    this.#checks = new ItemChecks(model);
    this.vectors = model.layout.vectors.length > 0 ? new DynamoVectors(model, this.#watch, this.#checks) : undefined;
    writer.serve(this.table, model);
  }

  readonly planScan: Source['planScan'] = (request, consistentRead) => ({
    ...this.#strategyFor(request, consistentRead).plan,
    request,
    splits: [null],
  });

  readonly read: Source['read'] = ({ request }, context, sink) => this.#read(request, context, sink);

  readonly lookups: KeyLookups = {
    plan: (request, keys, consistentRead) => {
      const plan = planLookup(this.model, request, keys, consistentRead)?.plan;
      return plan && { ...plan, request, split: null };
    },
    open: ({ request }, context, sink) => this.#lookUp(request, context, sink),
  };

  readonly aggregates: AggregatePushdown = {
    plan: (request, consistentRead) => {
      const plan = planCount(this.model, request, consistentRead)?.plan;
      return plan && { ...plan, request, split: null };
    },
    read: ({ request }, context, sink) => this.#summarize(request, context, sink),
  };

  #read(request: contract.ScanRequest, context: contract.ReadContext, sink: contract.Sink): contract.Reader {
    const { model } = this;
    const strategy = this.#strategyFor(request, context.consistentRead);
    const { plan, route, ranges, segments, direction, stable, audited, awaited } = strategy;
    const requests = this.#requests(context);
    const plain = new Cursors(requests, auditingRoute(model, route, audited)).over(ranges, segments, direction);
    let cursors = auditing(model, plain, audited);
    if (awaited && request.expectedRows !== undefined) cursors = checkingAlongside(model, cursors, awaited, requests);
    const matches = this.#checks.matcherFor(request, route.attributes);
    const pageOf = pageMaker(model, request);
    const readerOf = (over: readonly Cursor[], sink: contract.Sink): contract.Reader =>
      new CursorReader(over, {
        pageOf: (items) => pageOf(items, matches),
        sink,
        pageSize: context.pageSize,
        stable,
        itemsPerCursor: ranges ? Math.max(1, plan.records / cursors.length) : itemsPerSegment,
      });
    const reader = strategy.isRespelled ? spellingsReader(cursors, readerOf, sink) : readerOf(cursors, sink);
    return requests.checkedReader(reader);
  }

  #lookUp(request: contract.LookupRequest, context: contract.ReadContext, sink: contract.Sink): contract.Lookup {
    const strategy = planLookup(this.model, request, keysPerBatch, context.consistentRead);
    if (!strategy) throw new Error(`no index of ${this.table.name} serves a lookup that was planned`);
    const requests = this.#requests(context);
    const matches = this.#checks.matcherFor(request, strategy.route.attributes);
    const lookup = startLookup(this.model, request, strategy, requests, matches, sink);
    return { fetch: (keys) => requests.checked(() => lookup.fetch(keys)), close: () => lookup.close() };
  }

  async #summarize(
    request: contract.AggregateRequest,
    context: contract.ReadContext,
    sink: contract.Sink,
  ): Promise<boolean> {
    this.#checks.requireValidModel();
    const strategy = planCount(this.model, request, context.consistentRead);
    if (!strategy) return false;
    const requests = this.#requests(context);
    const cursors = new Cursors(requests, strategy.route, 'count').over(strategy.ranges, strategy.segments);
    let count = 0;
    const steps = cursors.map((cursor) => async () => {
      const batch = await cursor(context.pageSize ?? Infinity);
      count += batch.count;
      return batch;
    });
    await requests.checked(() => drain(steps));
    sink({ rows: [request.measures.map(() => String(count))] });
    return true;
  }

  /** A read is planned and then started. Nothing in between can change how one item is got. */
  #strategyFor(request: contract.ScanRequest, consistentRead: boolean): ReadStrategy {
    if (this.#lastGet?.request === request) return this.#lastGet.strategy;
    const strategy = planRead(this.model, request, consistentRead);
    if (isOneGet(strategy)) this.#lastGet = { request, strategy };
    return strategy;
  }

  #requests(context: contract.ReadContext): CheckedRequests {
    return new CheckedRequests(this.model, this.#watch, context);
  }
}
