import type * as sdk from '@aws-sdk/client-dynamodb';
import { attributeOf } from '../../sandbox/dynamodb/load-dynamodb.js';
import { times } from '../../sandbox/random.js';
import { attributesOf, itemOf, keyAttribute, keyOf, numberOf, type TableSpec, type Value } from './tables.js';

type Key = Record<string, sdk.AttributeValue> | undefined;
type Reading = Omit<sdk.KeysAndAttributes, 'Keys'>;

export interface Served {
  /** Each as JSON. */
  readonly items: readonly string[];
  readonly readUnits: number;
}

const pageBytes = 2 ** 20;
const bytesPerReadUnit = 4096;
const encoded = new WeakMap<object, string>();

/** A generated table as DynamoDB would give it. Every item counts as being of the average size. */
export class ServedTable {
  readonly #attributes: ReturnType<typeof attributesOf>;
  #knownItemBytes: number | undefined;

  constructor(private readonly spec: TableSpec) {
    this.#attributes = attributesOf(spec);
  }

  get itemBytes(): number {
    this.#knownItemBytes ??= Math.round(storedBytes(times(20, itemOf(this.spec))) / 20);
    return this.#knownItemBytes;
  }

  description(): sdk.TableDescription {
    return {
      TableName: this.spec.name,
      TableArn: `arn:aws:dynamodb:us-east-1:000000000000:table/${this.spec.name}`,
      TableStatus: 'ACTIVE',
      KeySchema: [{ AttributeName: keyAttribute, KeyType: 'HASH' }],
      AttributeDefinitions: [{ AttributeName: keyAttribute, AttributeType: 'S' }],
      BillingModeSummary: { BillingMode: 'PAY_PER_REQUEST' },
      ProvisionedThroughput: { ReadCapacityUnits: 0, WriteCapacityUnits: 0 },
      ItemCount: this.spec.items,
      TableSizeBytes: this.spec.items * this.itemBytes,
    };
  }

  /** A page ends at 1 MB of whole items, whatever is projected. A full page has a cursor even if nothing follows. */
  scan(input: sdk.ScanInput): Served & { readonly lastKey: Key } {
    const { Segment = 0, TotalSegments = 1, Limit = Infinity, ExclusiveStartKey } = input;
    const startOf = (segment: number): number => Math.floor((segment * this.spec.items) / TotalSegments);
    const first = ExclusiveStartKey ? numberIn(ExclusiveStartKey) + 1 : startOf(Segment);
    const most = Math.min(Limit, Math.ceil(pageBytes / this.itemBytes));
    const count = Math.min(most, startOf(Segment + 1) - first);
    const encode = this.#encoder(input);
    return {
      items: times(count, (at) => encode(first + at)),
      readUnits: readUnits(count * this.itemBytes, input),
      lastKey: count === most ? { [keyAttribute]: { S: keyOf(first + count - 1) } } : undefined,
    };
  }

  get(keys: readonly Key[], input: Reading): Served {
    const found = keys.map(numberIn).filter((at) => at >= 0 && at < this.spec.items);
    return { items: found.map(this.#encoder(input)), readUnits: keys.length * readUnits(this.itemBytes, input) };
  }

  #encoder({ ProjectionExpression, ExpressionAttributeNames = {} }: Reading): (at: number) => string {
    const names = ProjectionExpression?.split(/\s*,\s*/).map((name) => ExpressionAttributeNames[name] ?? name);
    const members = (names ?? Object.keys(this.#attributes)).flatMap((name) => {
      const valueAt = this.#attributes[name];
      return valueAt ? { label: `"${name}":`, valueAt } : [];
    });
    return (at) => {
      let text = '';
      for (const { label, valueAt } of members) text += `${text && ','}${label}${attributeJson(valueAt(at))}`;
      return `{${text}}`;
    };
  }
}

/** -1 for a key that no item has. */
function numberIn(key: Key): number {
  const text = key?.[keyAttribute]?.S ?? '';
  return keyOf(numberOf(text)) === text ? numberOf(text) : -1;
}

/** No generated text needs escapes. */
function attributeJson(value: Value): string {
  if (typeof value === 'string') return `{"S":"${value}"}`;
  if (typeof value === 'number') return `{"N":"${value}"}`;
  if (!encoded.has(value)) encoded.set(value, JSON.stringify(attributeOf(value)));
  return encoded.get(value) as string;
}

/** After AWS's rules for the size of an item. */
function storedBytes(value: Value): number {
  if (typeof value === 'string') return value.length;
  if (typeof value === 'number') return 1 + Math.ceil(String(value).length / 2);
  const members = Object.entries(value);
  return members.reduce((sum, [name, each]) => sum + (Array.isArray(value) ? 1 : name.length) + storedBytes(each), 3);
}

function readUnits(bytes: number, { ConsistentRead }: Reading): number {
  return Math.max(1, Math.ceil(bytes / bytesPerReadUnit)) / (ConsistentRead ? 1 : 2);
}
