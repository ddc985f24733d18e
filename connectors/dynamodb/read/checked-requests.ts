import { SqlError, SqlState, TableChanged } from '../../../catalog/errors.js';
import type { ReadContext } from '../../../catalog/read.js';
import { unlessAborted } from '../../../catalog/unless-aborted.js';
import { StaleLayout } from '../client/errors.js';
import { type PageAnswer, type PageRequest, Requests, type VectorHit, type VectorQuery } from '../client/requests.js';
import { attributeOf } from '../model/item.js';
import {
  allIndexes,
  hasKey,
  identityOf,
  isEmulated,
  isSameIndex,
  isSameTable,
  type TableIndex,
  type TableLayout,
} from '../model/layout.js';
import type { DynamoModel } from '../model/table.js';
import type { OpenTable } from './rows.js';

/** AWS takes longer than this to delete a table or an index and make it again, and serves no read of it meanwhile. */
const leastRemakingMs = 1000;
/** An answer that trails its description by more than this was held up on its way, and needs a later one. */
const mostSkewMs = 5;

/**
 * The requests of a read that must notice if its table was made again. DynamoDB checks the key of a get, and a page of
 * a table shows its key in its items. The table is described only for what neither covers: an index, whose answer does
 * not show what it lacks, and pages that lie so far apart that they could be of two tables.
 */
export class CheckedRequests extends Requests {
  readonly #model: DynamoModel;
  /** Two moments less than this apart see the same table. An emulator makes one again in no time. */
  readonly #leaseMs: number;
  readonly #indexes = new Set<TableIndex>();
  /** The items of the scan segments that took one page. */
  readonly #scanned = new Set<string>();
  #pages = 0;
  /** When the latest page was asked for that is known to be of the same table as the first. */
  #lastSentAt = 0;
  /** The time until which a description must show that the table has lasted, if one must. */
  #neededUntil: number | undefined;

  /** `isPartial` says that other readers scan the other segments, so that only a description ties them to one table. */
  constructor(
    { client, model }: OpenTable,
    context: ReadContext,
    private readonly isPartial = false,
  ) {
    super(client, model.layout, context);
    this.#model = model;
    this.#leaseMs = isEmulated(model.layout.arn) ? 0 : leastRemakingMs;
  }

  /** Does one step of the read, and confirms its answers unless the statement will. */
  async checked<T>(step: () => Promise<T>): Promise<T> {
    try {
      const result = await step();
      if (!this.context.deferredChecks) await this.#confirm();
      return result;
    } catch (error) {
      if (error instanceof StaleLayout) {
        for (const { audit } of this.#indexes) audit.lapsed = true;
        throw new TableChanged(this.#model, error.how);
      }
      if (!(error instanceof SqlError) || error instanceof TableChanged) throw error;
      // A value that does not fit, or a request that is refused, may be another table's.
      await (error.code === SqlState.dataException ? this.#confirmUntil(Infinity) : this.#confirm());
      throw error;
    }
  }

  /** Asks now for the description that the read needs, so that it arrives while the statement goes on. */
  finish(): void {
    if (this.#neededUntil !== undefined) void this.#describe(this.#neededUntil);
  }

  override async page(request: PageRequest): Promise<PageAnswer> {
    const { primary, secondary } = this.layout;
    const index = secondary.find(({ name }) => name === request.IndexName) ?? primary;
    const isScan = request.KeyConditionExpression === undefined;
    // A filter counts on the stored type of a key, and drops the very items that would show another.
    const names = request.ExpressionAttributeNames ?? {};
    const filtersKey =
      isScan && request.FilterExpression?.match(/#\d+/g)?.some((id) => hasKey(primary, names[id] ?? ''));

    const sentAt = performance.now();
    const sent = super.page(request);
    const isFirst = ++this.#pages === 1;
    if (isFirst) this.#lastSentAt = sentAt;
    const answer = await (isFirst && (index !== primary || filtersKey || this.isPartial)
      ? this.#alongside(sent, index)
      : sent);
    const joinsPages = this.#pages > 1 && (index !== primary || isScan || request.ExclusiveStartKey);
    if (joinsPages && performance.now() - Math.min(sentAt, this.#lastSentAt) >= this.#leaseMs)
      this.#needUntilNow(index);
    this.#lastSentAt = Math.max(sentAt, this.#lastSentAt);
    if (!this.#showsKeys(request, answer, index)) throw new TableChanged(this.#model, 'it has other keys');
    return answer;
  }

  override searchVectors(query: VectorQuery): Promise<VectorHit[]> {
    return super.searchVectors(query, () => this.#confirmUntil(Infinity));
  }

  protected override searchOnce(query: VectorQuery): Promise<VectorHit[]> {
    return this.#alongside(super.searchOnce(query), query.index);
  }

  /** Describes the table while a request is on its way, so that no round trip is added. */
  async #alongside<T>(sent: Promise<T>, index: TableIndex): Promise<T> {
    const sentAt = this.#needUntilNow(index);
    let describedAt = Infinity;
    // The request goes first, so that a change before it shows in the description.
    setImmediate(async () => {
      await this.#describe(sentAt);
      describedAt = performance.now();
    });
    const answer = await sent;
    if (performance.now() > describedAt + mostSkewMs) this.#needUntilNow(index);
    return answer;
  }

  #needUntilNow(index: TableIndex): number {
    this.context.deferredChecks?.add(this.#confirm);
    this.#indexes.add(index);
    this.#neededUntil = performance.now();
    return this.#neededUntil;
  }

  #describe(time: number): Promise<TableLayout | StaleLayout | undefined> {
    return this.client.describedSince(this.layout.name, time - this.#leaseMs);
  }

  readonly #confirm = async (): Promise<void> => {
    if (this.#neededUntil !== undefined) await this.#confirmUntil(this.#neededUntil);
  };

  /** Throws unless the table and the indexes read have lasted until then. It passes if DescribeTable fails. */
  async #confirmUntil(time: number): Promise<void> {
    const model = this.#model;
    const now = await unlessAborted(this.#describe(time), this.context.signal);
    if (!now) return;
    if (now instanceof StaleLayout) throw new TableChanged(model, now.how);
    if (!isSameTable(model.layout, now)) throw new TableChanged(model, 'it was deleted and made again');
    for (const index of this.#indexes) {
      if (allIndexes(now).some((other) => isSameIndex(index, other))) continue;
      index.audit.lapsed = true;
      throw new TableChanged(model, `its index "${index.name}" is gone, or was made again`);
    }
  }

  #showsKeys(request: PageRequest, { Items = [], LastEvaluatedKey }: PageAnswer, index: TableIndex): boolean {
    const { keys } = this.layout.primary;
    if (!Items.every((item) => keys.every(({ name, type }) => attributeOf(item, name)?.[type] !== undefined)))
      return false;
    if (LastEvaluatedKey) {
      const expected = new Map([...keys, ...index.keys].map(({ name, type }) => [name, type]));
      const found = Object.entries(LastEvaluatedKey);
      return found.length === expected.size && found.every(([name, value]) => (expected.get(name) ?? '') in value);
    }
    if (request.ExclusiveStartKey) return true;
    // Nothing has shown the key schema. But the old key repeats only if the table has a new one.
    const seen = request.TotalSegments && index.name === undefined ? this.#scanned : new Set<string>();
    return Items.every((item) => seen.size < seen.add(identityOf(item, keys)).size);
  }
}
