// The vector indexes of one table of the stand-in, kept in step with the items that dynalite holds.
import type * as sdk from '@aws-sdk/client-dynamodb';
import type { Send, WireItem } from './dynamo-calls.js';
import { demand } from './search-condition.js';
import { type Definition, pick, type Search, spellingOf, VectorIndex } from './vector-index.js';

/** With more changed items than this, the table is read anew. */
const mostGets = 100;

export class VectorTable {
  readonly #indexes = new Map<string, VectorIndex>();
  /** The indexes that were added to the table later. */
  readonly #added = new Set<string>();
  readonly #attributes: sdk.AttributeDefinition[] = [];
  readonly #keys: string[];
  /** The keys written since the last search. Undefined stands for all. */
  #changed: Map<string, WireItem> | undefined;
  #caughtUp: Promise<void> = Promise.resolve();

  constructor(
    private readonly name: string,
    { KeySchema = [] }: Pick<sdk.TableDescription, 'KeySchema'>,
    private readonly settings: { readonly backfilling: boolean },
  ) {
    this.#keys = KeySchema.map(({ AttributeName = '' }) => AttributeName);
  }

  create(definition: Definition, attributes: sdk.AttributeDefinition[], billingMode?: string, later = false): void {
    demand(billingMode === 'PAY_PER_REQUEST', 'Vector indexes are only supported for PAY_PER_REQUEST tables');
    demand(this.#indexes.size < 5, 'A table can have at most 5 vector indexes');
    demand(!this.#indexes.has(definition.IndexName), `Duplicate index name: ${definition.IndexName}`);
    const index = new VectorIndex(definition, this.#keys, attributes);
    const clashes = (other: VectorIndex): boolean =>
      other.attribute === index.attribute && other.definition.Dimensions !== definition.Dimensions;
    demand(![...this.#indexes.values()].some(clashes), 'Indexes on one attribute must have the same dimensions');
    this.#indexes.set(definition.IndexName, index);
    if (later) this.#added.add(definition.IndexName);
    this.#attributes.push(...attributes);
    this.#changed = undefined;
  }

  delete(name: string): boolean {
    return this.#indexes.delete(name);
  }

  /** Adds the indexes to dynalite's description. */
  describe(table: sdk.TableDescription): object {
    const attributes = [...(table.AttributeDefinitions ?? []), ...this.#attributes];
    const indexes = Array.from(this.#indexes, ([name, { definition }]) => ({
      ...definition,
      IndexStatus: 'ACTIVE',
      Backfilling: this.#added.has(name) ? this.settings.backfilling : undefined,
      IndexArn: `${table.TableArn}/index/${name}`,
      IndexSizeBytes: 0,
      ItemCount: 0,
    }));
    return {
      ...table,
      AttributeDefinitions: [...new Map(attributes.map((each) => [each.AttributeName, each])).values()],
      VectorIndexes: indexes.length > 0 ? indexes : undefined,
    };
  }

  check(attributes: WireItem): void {
    for (const index of this.#indexes.values()) {
      const objection = index.objectionTo(attributes);
      demand(!objection, `One or more parameter values were invalid: ${objection}`);
    }
  }

  noteWrite(item: WireItem): void {
    this.#changed?.set(
      this.#idOf(item),
      pick(item, (name) => this.#keys.includes(name)),
    );
    if ((this.#changed?.size ?? 0) > mostGets) this.#changed = undefined;
  }

  async search(input: Search, send: Send): Promise<object> {
    const { IndexName = '' } = input;
    const index = this.#indexes.get(IndexName);
    demand(index, `The table does not have the specified index: ${IndexName}`);
    const isBackfilling = this.#added.has(IndexName) && this.settings.backfilling;
    demand(!isBackfilling, `Cannot search backfilling vector index: ${IndexName}`);
    const result = this.#caughtUp.then(() => this.#catchUp(send)).then(() => index.search(input));
    this.#caughtUp = result.then(ignore, ignore);
    return result;
  }

  async #catchUp(send: Send): Promise<void> {
    const changed = this.#changed;
    this.#changed = new Map();
    const TableName = this.name;
    const update = (id: string, item: WireItem | undefined): void => {
      for (const index of this.#indexes.values()) index.update(id, item);
    };
    if (changed) {
      for (const [id, Key] of changed) update(id, (await send('GetItem', { TableName, Key })).body.Item);
      return;
    }
    for (const index of this.#indexes.values()) index.clear();
    let ExclusiveStartKey: WireItem | undefined;
    do {
      const { Items = [], LastEvaluatedKey } = (await send('Scan', { TableName, ExclusiveStartKey })).body;
      for (const item of Items) update(this.#idOf(item), item);
      ExclusiveStartKey = LastEvaluatedKey;
    } while (ExclusiveStartKey);
  }

  #idOf(item: WireItem): string {
    return JSON.stringify(this.#keys.map((name) => spellingOf(item[name])));
  }
}

function ignore(): void {}
