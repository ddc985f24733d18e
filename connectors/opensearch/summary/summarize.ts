import type { AggregateRequest, ReadContext, Sink } from '../../../catalog/read.js';
import type { Row, Value } from '../../../catalog/table.js';
import type { StoredObject } from '../../../catalog/values/stored.js';
import { shareOfAll } from '../estimate.js';
import type { IndexTable } from '../index-table.js';
import { type Check, probesFor } from '../pushdown/checks.js';
import type { Query } from '../query.js';
import { pageSizeOf } from '../read/delivery.js';
import { lacksContexts, TableSearcher } from '../read/table-searcher.js';
import type { Aggregate } from '../response.js';
import { AnswerTooLarge, isRejection } from '../transport/failure.js';
import { type Clearance, isStanding } from './clearance.js';
import { type SummaryPlan, summaryPlanFor } from './plan.js';
import { sweep } from './sweep.js';

interface Groups {
  readonly rows: readonly Row[];
  /** Set if more may follow. */
  readonly after: StoredObject | undefined;
}

export async function summarize(
  table: IndexTable,
  request: AggregateRequest,
  context: ReadContext,
  sink: Sink,
): Promise<boolean> {
  const searcher = new TableSearcher(table, context);
  const { enoughGroups = Infinity } = request;
  const size = Math.min(pageSizeOf(table, context.pageSize), enoughGroups);
  try {
    const standing = summaryPlanFor(request, table, table.watch.layout)?.checks.filter(isStanding) ?? [];
    await sweep(table, standing, table.statistics.documents * shareOfAll(request.filter, table), context);

    const used = [...request.groups, ...request.measures.filter((measure) => measure.kind !== 'rows')];
    const withLayout = table.pin(context, request, used);
    const start = await withLayout(async (layout) => {
      const plan = summaryPlanFor(request, table, layout);
      const summary = plan && new Summary(plan, searcher, table.watch.clearance, size);
      return summary && { summary, first: await summary.page(undefined) };
    });
    if (!start) return false;

    let page = start.first;
    let missing = enoughGroups;
    if (page?.after && page.rows.length < missing) {
      // Otherwise a document that changes its group between two pages would count twice.
      await searcher.freezeFor(start.summary.plan.candidates);
      page = await start.summary.page(undefined);
    }
    for (; page; page = await start.summary.page(page.after)) {
      if (page.rows.length > 0) sink({ rows: page.rows });
      missing -= page.rows.length;
      if (!page.after || missing <= 0) return true;
    }
    return false;
  } catch (error) {
    // Scripts may be turned off, or the cluster may allow fewer buckets or points in time. Whatever else is wrong, reading rows will say.
    if (isRejection(error) || lacksContexts(error) || error instanceof AnswerTooLarge) return false;
    throw error;
  } finally {
    await searcher.close();
  }
}

class Summary {
  constructor(
    readonly plan: SummaryPlan,
    private readonly searcher: TableSearcher,
    private readonly clearance: Clearance,
    private readonly size: number,
  ) {}

  /** Undefined if the answer might not be exact. */
  async page(after: StoredObject | undefined): Promise<Groups | undefined> {
    const { candidates, matching, groupings, metrics, checks } = this.plan;
    const measured = Object.fromEntries(metrics.map(({ aggregation }, at) => [`#${at}`, aggregation]));
    const sources = groupings.map(({ source }, at) => ({ [at]: source }));
    const composite = { sources, size: this.size, ...(after && { after }) };
    const wanted = groupings.length > 0 ? { '#groups': { composite, aggs: measured } } : measured;

    // A composite aggregation beneath a filter can let other documents in, so the narrower query is a request of its own.
    const due = after ? [] : checks;
    const isNarrower = matching !== candidates;
    const [passed, result] = await Promise.all([
      !isNarrower || due.length === 0 || this.aggregate(candidates, due, {}),
      this.aggregate(matching, isNarrower ? [] : due, wanted),
    ]);
    if (!passed || !result) return undefined;
    const groups = result['#groups'];
    const buckets = groupings.length > 0 ? (groups?.buckets ?? []) : [result];

    const rows = buckets.map((bucket) => this.rowOf(bucket));
    if (!rows.every((row) => row !== undefined)) return undefined;
    const later = metrics.flatMap((metric, at) => {
      const values = new Set(rows.flatMap((row) => row[groupings.length + at] ?? []));
      return values.size > 0 ? (metric.checksAfter?.([...values]) ?? []) : [];
    });
    if (later.length > 0 && !(await this.aggregate(candidates, later, {}))) return undefined;
    return { rows, after: buckets.length < this.size ? undefined : groups?.after_key };
  }

  /** Undefined if a check fails. */
  private async aggregate(
    query: Query,
    checks: readonly Check[],
    wanted: StoredObject,
  ): Promise<Aggregate | undefined> {
    this.clearance.retain(this.searcher.view.scope.members);
    const narrowed = checks.map((check) => this.clearance.narrow(check));
    const probes = probesFor(narrowed);
    const aggs = { ...probes.aggregations, ...wanted };
    const body = { query, size: 0, track_total_hits: false, aggs };
    const { aggregations = {} } = await this.searcher.search(body);
    const standing = checks.filter(isStanding);
    if (standing.length > 0) this.clearance.paceOf(standing).lastRead = probes.documentsRead(aggregations);
    return probes.passed(aggregations) ? aggregations : undefined;
  }

  private rowOf(bucket: Aggregate): Row | undefined {
    const keys = this.plan.groupings.map((grouping, at): Value | null | undefined => {
      const key = bucket.key?.[at];
      return key === null || key === undefined ? key : grouping.value(key);
    });
    const row = [...keys, ...this.plan.metrics.map((metric, at) => metric.value(bucket[`#${at}`]))];
    return row.every((value) => value !== undefined) ? row : undefined;
  }
}
