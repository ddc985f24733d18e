import type * as sdk from '@aws-sdk/client-dynamodb';
import type { Distance } from '../../../catalog/read.js';
import { attributeOf, type Item, isStorable, type KeyType, textOf } from './item.js';

export interface Key {
  readonly name: string;
  readonly type: KeyType;
  readonly role: 'partition' | 'sort';
}

/**
 * Whether an index holds every item that has its key attributes. DynamoDB refuses to write a value that does not fit
 * an index's key, but leaves out the items that had one before the index was added. So a whole index stays whole.
 * `presumed` is for an emulator, which counts nothing, while nothing shows that the index came later.
 */
export type Standing = 'whole' | 'presumed' | 'doubted' | 'leaky';

/** A way into a table: its primary key or a secondary index. */
export interface Index {
  /** Undefined for the table itself. */
  readonly name: string | undefined;
  readonly global: boolean;
  /** Partition keys, then sort keys. A global index may have up to four of each. */
  readonly keys: readonly Key[];
  /** The attributes it holds, if not all. */
  readonly projected: ReadonlySet<string> | undefined;
  /** False while it is being built or deleted. */
  readonly ready: boolean;
  readonly standing: Standing;
  /** All that tells an index from an earlier one of its name: DynamoDB has counted items in it, or has backfilled it. */
  readonly counted: boolean;
  readonly backfilled: boolean;
  /** Where scans of the table leave what they found of an index in doubt. It outlives a refresh. */
  readonly audit: { outcome?: 'whole' | 'leaky'; checkedUpTo?: Item };
  /** Read units a second: those provisioned, or the on-demand maximum. Infinity without either, as for a local index. */
  readonly capacity: number;
  readonly writeCapacity: number;
}

/** Its keys are its search schema: the attribute that a search must give, as a partition key, and those that it may. */
export interface VectorIndex extends Index {
  readonly name: string;
  readonly attribute: string;
  readonly dimensions: number;
  readonly distance: Distance;
}

export interface Layout {
  readonly name: string;
  readonly arn: string | undefined;
  /** A table that is made again under its name gets another. */
  readonly id: string | undefined;
  readonly primary: Index;
  readonly secondary: readonly Index[];
  readonly vectors: readonly VectorIndex[];
  /** The consistency across regions, if it is a global table. */
  readonly replication: 'eventual' | 'strong' | undefined;
  /** The ARN of the KMS key that encrypts it, unless that is DynamoDB's own. */
  readonly kmsKey: string | undefined;
  /** As DynamoDB last counted: up to six hours old, and 0 for a new table. */
  readonly itemCount: number;
}

const distances = { COSINE: 'cosine', EUCLIDEAN: 'l2', DOT_PRODUCT: 'inner product' } as const;

export function layoutOf(name: string, table: sdk.TableDescription): Layout {
  const types = new Map(table.AttributeDefinitions?.map((each) => [each.AttributeName, each.AttributeType]));
  const keysOf = (schema: sdk.KeySchemaElement[] = []): Key[] =>
    schema.map(({ AttributeName, KeyType }) => ({
      name: AttributeName as string,
      type: types.get(AttributeName) as KeyType,
      role: KeyType === 'HASH' ? 'partition' : 'sort',
    }));
  const primaryKeys = keysOf(table.KeySchema);
  const onDemand = table.BillingModeSummary?.BillingMode === 'PAY_PER_REQUEST';

  const indexOf = (index: sdk.GlobalSecondaryIndexDescription, global: boolean): Index => {
    const keys = keysOf(index.KeySchema);
    const held = [...[...primaryKeys, ...keys].map((key) => key.name), ...(index.Projection?.NonKeyAttributes ?? [])];
    return {
      name: index.IndexName,
      global,
      keys,
      projected: index.Projection?.ProjectionType === 'ALL' ? undefined : new Set(held),
      ready: !global || ((index.IndexStatus === 'ACTIVE' || index.IndexStatus === 'UPDATING') && !index.Backfilling),
      standing: global ? standingOf(index, table) : 'whole',
      counted: global && (index.ItemCount ?? 0) > 0,
      backfilled: index.Backfilling !== undefined,
      audit: {},
      ...capacitiesOf(index, onDemand),
    };
  };
  const vectorIndexOf = (described: sdk.VectorIndexDescription): VectorIndex => {
    const KeySchema = described.SearchSchema?.map(({ AttributeName, SearchSchemaElementType }) => ({
      AttributeName,
      KeyType: SearchSchemaElementType === 'HASH' ? ('HASH' as const) : ('RANGE' as const),
    }));
    const index = indexOf({ ...described, KeySchema }, true);
    const attribute = described.VectorAttribute?.AttributeName as string;
    return {
      ...index,
      name: described.IndexName as string,
      projected: index.projected && new Set([...index.projected, attribute]),
      attribute,
      dimensions: described.Dimensions as number,
      distance: distances[described.DistanceFunction as sdk.VectorDistanceFunction],
    };
  };
  return {
    name,
    arn: table.TableArn,
    id: table.TableId,
    primary: {
      name: undefined,
      global: false,
      keys: primaryKeys,
      projected: undefined,
      ready: true,
      standing: 'whole',
      counted: false,
      backfilled: false,
      audit: {},
      ...capacitiesOf(table, onDemand),
    },
    secondary: [
      ...(table.LocalSecondaryIndexes ?? []).map((index) => indexOf(index, false)),
      ...(table.GlobalSecondaryIndexes ?? []).map((index) => indexOf(index, true)),
    ],
    vectors: (table.VectorIndexes ?? []).map(vectorIndexOf),
    replication: replicationOf(table),
    kmsKey: table.SSEDescription?.KMSMasterKeyArn,
    itemCount: table.ItemCount ?? 0,
  };
}

/** DynamoDB writes a limit that is not set as 0 or -1. */
function capacitiesOf(
  {
    ProvisionedThroughput,
    OnDemandThroughput,
  }: Pick<sdk.TableDescription, 'ProvisionedThroughput' | 'OnDemandThroughput'>,
  onDemand: boolean,
): Pick<Index, 'capacity' | 'writeCapacity'> {
  const provisioned = onDemand ? undefined : ProvisionedThroughput;
  const firstSet = (...limits: (number | undefined)[]): number => limits.find((units = 0) => units > 0) ?? Infinity;
  return {
    capacity: firstSet(provisioned?.ReadCapacityUnits, OnDemandThroughput?.MaxReadRequestUnits),
    writeCapacity: firstSet(provisioned?.WriteCapacityUnits, OnDemandThroughput?.MaxWriteRequestUnits),
  };
}

/** A table that has lost its other replicas is regional again. One of the legacy version need not list its replicas. */
function replicationOf(table: sdk.TableDescription): Layout['replication'] {
  if (table.MultiRegionConsistency === 'STRONG') return 'strong';
  const region = table.TableArn?.split(':')[3];
  const hasReplicas = table.Replicas?.some(({ RegionName }) => RegionName !== region);
  return hasReplicas || table.GlobalTableVersion === '2017.11.29' ? 'eventual' : undefined;
}

/**
 * Counts of 0 prove nothing on AWS, where a table that was just imported or restored can be large. Emulators use an
 * account that AWS does not have. `Backfilling` marks an index that was added later, though AWS drops it in the end.
 */
function standingOf(index: sdk.GlobalSecondaryIndexDescription, table: sdk.TableDescription): Standing {
  const { ItemCount = 0, TableArn } = table;
  if ((index.ItemCount ?? 0) !== ItemCount || index.Backfilling) return 'doubted';
  if (ItemCount > 0) return 'whole';
  return isEmulated(TableArn) && index.Backfilling === undefined ? 'presumed' : 'doubted';
}

export function isEmulated(tableArn = ''): boolean {
  return tableArn.split(':')[4] === '000000000000';
}

/** The key attributes of the table and then of its indexes, by name. */
export function allKeys(layout: Layout): Map<string, Key> {
  return new Map(allIndexes(layout).flatMap(({ keys }) => keys.map((key) => [key.name, key])));
}

export function allIndexes({ primary, secondary, vectors }: Layout): Index[] {
  return [primary, ...secondary, ...vectors];
}

export function hasKey(index: Index, attribute: string): boolean {
  return index.keys.some(({ name }) => name === attribute);
}

export function holds(index: Index, attribute: string): boolean {
  return index.projected?.has(attribute) ?? true;
}

/** One key that cannot exist fails a whole request. */
export function canBeKey(text: string, key: Key): boolean {
  const bytes = key.type === 'B' ? (text.length - 2) / 2 : Buffer.byteLength(text);
  return bytes > 0 && bytes <= maxKeyBytes(key) && isStorable(text, key.type);
}

export function maxKeyBytes({ role }: Key): number {
  return role === 'partition' ? 2048 : 1024;
}

/** Whether the item has a value for a key of the index that keeps it out. */
export function violates(item: Item, { keys }: Index): boolean {
  return keys.some((key) => {
    const value = attributeOf(item, key.name);
    return value !== undefined && !value.NULL && !canBeKey(textOf(value, key.type) ?? '', key);
  });
}

/** Whether DynamoDB would take the value into the index. */
export function isVectorFor({ dimensions }: VectorIndex, { L }: sdk.AttributeValue): boolean {
  return L?.length === dimensions && L.every(({ N }) => N !== undefined);
}

/** The item's values of these keys, as one string. */
export function identityOf(item: Item, keys: readonly Key[]): string {
  const texts = keys.map(({ name, type }) => textOf(attributeOf(item, name), type));
  return texts.length === 1 ? (texts[0] as string) : JSON.stringify(texts);
}
