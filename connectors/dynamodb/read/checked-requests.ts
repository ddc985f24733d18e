import { SqlError, SqlState, TableChanged } from '../../../catalog/errors.js';
import type { ReadContext, Reader } from '../../../catalog/read.js';
import { StaleLayout } from '../errors.js';
import { attributeOf } from '../model/item.js';
import { hasKey, type Index, identityOf } from '../model/layout.js';
import type { TableModel } from '../model/table.js';
import type { LayoutWatch } from './layout-watch.js';
import { Requests } from './requests.js';

type PageRequest = Parameters<Requests['page']>[0];
type PageAnswer = Awaited<ReturnType<Requests['page']>>;

/** An answer that trails its description by more than this was held up on its way, and needs a later one. */
const mostSkewMs = 5;

interface Progress {
  /** The indexes that have been read. */
  readonly indexes: Set<Index>;
  pages: number;
  /** The time until which the table must have lasted, if the answers do not show that themselves. */
  neededUntil?: number;
}

/**
 * The requests of a read that must notice if its table was made again. DynamoDB checks the key of a get, and one page of
 * a table shows its key in its items. The table is described only for what neither covers: an index, whose answer
 * does not show what it lacks, and pages that go on from one another.
 */
export class CheckedRequests extends Requests {
  constructor(
    private readonly model: TableModel,
    private readonly watch: LayoutWatch,
    context: ReadContext,
    private readonly progress: Progress = { indexes: new Set(), pages: 0 },
  ) {
    super(watch.client, model.layout, context);
  }

  override consistently(): Requests {
    const { model, watch, context, progress } = this;
    return new CheckedRequests(model, watch, { ...context, consistentRead: true }, progress);
  }

  /** Does one step of the read, and confirms its answers unless the statement will. */
  async checked<T>(step: () => Promise<T>): Promise<T> {
    const { model, watch, context, progress } = this;
    try {
      const result = await step();
      if (!context.deferredChecks) await this.#confirm();
      return result;
    } catch (error) {
      if (error instanceof StaleLayout) {
        for (const { name } of progress.indexes) model.evidence.lapsedIndexes.add(name);
        throw new TableChanged(model, error.how);
      }
      if (!(error instanceof SqlError) || error instanceof TableChanged) throw error;
      // A value that does not fit, or a request that is refused, may be another table's.
      await (error.code === SqlState.dataException ? watch.confirm(progress.indexes, context.signal) : this.#confirm());
      throw error;
    }
  }

  /** The last page is confirmed at once, while the statement goes on to its other reads. */
  checkedReader(reader: Reader): Reader {
    const advance = async (rows: number): Promise<boolean> => {
      const more = await this.checked(() => reader.advance(rows));
      if (!more && this.progress.neededUntil !== undefined) void this.watch.describe(this.progress.neededUntil);
      return more;
    };
    return { advance, close: () => reader.close() };
  }

  override async page(request: PageRequest): Promise<PageAnswer> {
    const { progress } = this;
    const { primary, secondary } = this.layout;
    const index = secondary.find(({ name }) => name === request.IndexName) ?? primary;
    const isScan = request.KeyConditionExpression === undefined;
    // A filter counts on the stored type of a key, and drops the very items that would show another.
    const names = request.ExpressionAttributeNames ?? {};
    const filtersKey =
      isScan && request.FilterExpression?.match(/#\d+/g)?.some((id) => hasKey(primary, names[id] ?? ''));

    const sent = super.page(request);
    const isFirst = ++progress.pages === 1;
    const answer = await (isFirst && (index !== primary || filtersKey) ? this.alongside(sent, index) : sent);
    if (progress.pages > 1 && (index !== primary || isScan || request.ExclusiveStartKey)) this.#needUntilNow(index);
    if (!this.#showsKeys(request, answer, index)) throw new TableChanged(this.model, 'it has other keys');
    return answer;
  }

  /** Describes the table while a request is on its way, so that no round trip is added. */
  async alongside<T>(sent: Promise<T>, index: Index): Promise<T> {
    const sentAt = this.#needUntilNow(index);
    let describedAt = Infinity;
    // The request goes first, so that a change before it shows in the description.
    setImmediate(async () => {
      await this.watch.describe(sentAt);
      describedAt = performance.now();
    });
    const answer = await sent;
    if (performance.now() > describedAt + mostSkewMs) this.#needUntilNow(index);
    return answer;
  }

  #needUntilNow(index: Index): number {
    this.context.deferredChecks?.add(this.#confirm);
    this.progress.indexes.add(index);
    this.progress.neededUntil = performance.now();
    return this.progress.neededUntil;
  }

  readonly #confirm = async (): Promise<void> => {
    const { indexes, neededUntil } = this.progress;
    if (neededUntil !== undefined) await this.watch.confirm(indexes, this.context.signal, neededUntil);
  };

  #showsKeys({ ExclusiveStartKey }: PageRequest, { Items = [], LastEvaluatedKey }: PageAnswer, index: Index): boolean {
    const { keys } = this.layout.primary;
    if (!Items.every((item) => keys.every(({ name, type }) => attributeOf(item, name)?.[type] !== undefined)))
      return false;
    if (LastEvaluatedKey) {
      const expected = new Map([...keys, ...index.keys].map(({ name, type }) => [name, type]));
      const found = Object.entries(LastEvaluatedKey);
      return found.length === expected.size && found.every(([name, value]) => (expected.get(name) ?? '') in value);
    }
    // The old key repeats only if the table has a new one.
    return !!ExclusiveStartKey || new Set(Items.map((item) => identityOf(item, keys))).size === Items.length;
  }
}
