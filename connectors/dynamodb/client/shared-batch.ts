import type * as sdk from '@aws-sdk/client-dynamodb';
import { type Item, sizeOfItem } from '../model/item.js';
import { identityOf, type TableLayout } from '../model/layout.js';
import { bytesPerUnit, keysPerBatch } from '../model/limits.js';
import { bytesOf, unitsOf } from './protocol.js';

/** A read of up to 100 items by key. */
export interface GetRequest {
  readonly operation: 'GetItem' | 'BatchGetItem';
  readonly layout: TableLayout;
  /** No key comes twice. */
  readonly keys: readonly Item[];
  /** Undefined for whole items. */
  readonly attributes: ReadonlySet<string> | undefined;
  readonly consistent: boolean;
  /** The request as it is sent alone. */
  readonly input: object;
}

export interface GetResult {
  readonly items: Item[];
  /** The keys to ask for again. At least one key has been processed. */
  readonly unprocessed: readonly Item[];
  readonly units: number;
  readonly bytes: number;
}

/** The keys of one table by their identity, each once, since DynamoDB refuses duplicates. */
interface TableKeys {
  readonly layout: TableLayout;
  readonly keys: Map<string, Item>;
}

/** The item of a processed key, and its part of the bill. */
interface Outcome {
  readonly item: Item | undefined;
  readonly units: number;
}

/** The cost of reading up to 4 KB. */
export function unitOf(consistent: boolean): number {
  return consistent ? 1 : 0.5;
}

/**
 * One BatchGetItem for several requests. It asks for whole items: DynamoDB bills by their size whatever the projection,
 * and reports only each table's total, so only their sizes tell what each request is to be charged.
 */
export class SharedBatch<Get extends GetRequest> {
  readonly requests: Get[] = [];
  readonly #tables = new Map<string, TableKeys>();
  #keyCount = 0;
  #consistent: boolean | undefined;

  /** Says whether the request fits. Two descriptions of one table do not mix, since their keys may differ. */
  add(request: Get): boolean {
    const { layout, keys, consistent } = request;
    const table = this.#tables.get(layout.name) ?? { layout, keys: new Map() };
    this.#consistent ??= consistent;
    if (consistent !== this.#consistent || table.layout !== layout) return false;
    if (this.#keyCount + keys.length > keysPerBatch) return false;
    for (const key of keys) table.keys.set(identityOf(key, layout.primary.keys), key);
    this.#tables.set(layout.name, table);
    this.#keyCount += keys.length;
    this.requests.push(request);
    return true;
  }

  input(): sdk.BatchGetItemInput {
    const ConsistentRead = this.#consistent;
    const tables = Array.from(this.#tables, ([name, { keys }]) => [name, { Keys: [...keys.values()], ConsistentRead }]);
    return { RequestItems: Object.fromEntries(tables), ReturnConsumedCapacity: 'TOTAL' };
  }

  /** Gives each request what it would have got, and cost, alone. Undefined for one that got no key processed. */
  divide(output: sdk.BatchGetItemOutput): (GetResult | undefined)[] {
    const outcomes = new Map(Array.from(this.#tables, ([name, table]) => [name, this.#outcomesOf(table, output)]));
    const allUnits = unitsOf(output);
    return this.requests.map(({ layout, keys, attributes }) => {
      const items: Item[] = [];
      const unprocessed: Item[] = [];
      let units = 0;
      for (const key of keys) {
        const outcome = outcomes.get(layout.name)?.get(identityOf(key, layout.primary.keys));
        if (!outcome) unprocessed.push(key);
        if (outcome?.item) items.push(project(outcome.item, attributes));
        units += outcome?.units ?? 0;
      }
      const bytes = Math.round(bytesOf(output) * (allUnits ? units / allUnits : keys.length / this.#keyCount));
      return unprocessed.length < keys.length ? { items, unprocessed, units, bytes } : undefined;
    });
  }

  #outcomesOf({ layout, keys }: TableKeys, output: sdk.BatchGetItemOutput): Map<string, Outcome> {
    const items = output.Responses?.[layout.name];
    if (!Array.isArray(items)) return new Map();
    const identify = (item: Item): string => identityOf(item, layout.primary.keys);
    const found = new Map(items.map((item) => [identify(item), item]));
    const unprocessed = new Set(output.UnprocessedKeys?.[layout.name]?.Keys?.map(identify));
    const processed = [...keys.keys()].filter((id) => !unprocessed.has(id));

    const billed = output.ConsumedCapacity?.find(({ TableName }) => TableName === layout.name)?.CapacityUnits ?? 0;
    const areAllSmall = billed <= processed.length * unitOf(this.#consistent === true);
    const blocks = processed.map((id) =>
      areAllSmall ? 1 : Math.ceil(sizeOfItem(found.get(id) ?? {}) / bytesPerUnit) || 1,
    );
    const unitsPerBlock = billed / blocks.reduce((sum, count) => sum + count, 0);
    return new Map(
      processed.map((id, at) => [id, { item: found.get(id), units: (blocks[at] as number) * unitsPerBlock }]),
    );
  }
}

function project(item: Item, attributes: ReadonlySet<string> | undefined): Item {
  return attributes ? Object.fromEntries(Object.entries(item).filter(([name]) => attributes.has(name))) : item;
}
