// Vector indexes and time to live for dynalite, written from AWS's documentation.
import type * as sdk from '@aws-sdk/client-dynamodb';
import { type Answer, type StoreRequest, startRelay } from '../relay.js';
import { type Dynalite, dynamoClient, startDynalite } from './dynalite.js';
import { failure, invalid, type Send, senderFor, type WireItem } from './dynamo-calls.js';
import { demand, Invalid } from './search-condition.js';
import { transactions } from './transactions.js';
import type { Definition } from './vector-index.js';
import { VectorTable } from './vector-table.js';

export interface VectorDynalite extends Dynalite {
  /** While this is set, the indexes that UpdateTable has added are backfilling. */
  backfilling: boolean;
}

interface Write {
  readonly TableName: string;
  readonly Item?: WireItem;
  readonly Key?: WireItem;
  readonly UpdateExpression?: string;
  readonly ExpressionAttributeNames?: Record<string, string>;
  readonly ExpressionAttributeValues?: WireItem;
}

type Writes = Record<string, Write>[];

/**
 * An empty DynamoDB that also has vector indexes, time to live and transactions. Expired items are never deleted.
 * To count requests or to inject faults, put a relay in front.
 */
export async function startVectorDynalite(): Promise<VectorDynalite> {
  const dynalite = await startDynalite();
  const relay = await startRelay(dynalite.endpoint);
  const client = dynamoClient(relay.url);
  const store = {
    endpoint: relay.url,
    client,
    backfilling: false,
    async close() {
      client.destroy();
      await relay.close();
      await dynalite.close();
    },
  };
  const standIn = new StandIn(store);
  const transact = transactions(dynalite.endpoint);
  relay.intercept = (request, forward) => {
    // Nobody reads this log, and it would hold every vector.
    relay.reset();
    return standIn
      .answer(request, senderFor(dynalite.endpoint, request), () => transact(request, forward))
      .catch((error: unknown) => (error instanceof Invalid ? invalid(error.message) : Promise.reject(error)));
  };
  return store;
}

class StandIn {
  readonly #tables = new Map<string, VectorTable>();
  readonly #timesToLive = new Map<string, string>();

  constructor(private readonly settings: { readonly backfilling: boolean }) {}

  async answer({ operation, body }: StoreRequest, send: Send, forward: () => Promise<Answer>): Promise<Answer> {
    const input = JSON.parse(body);
    const { TableName } = input;
    const table = this.#tables.get(TableName);
    switch (operation) {
      case 'CreateTable':
        return input.VectorIndexes ? this.#createTable(input, send) : forward();
      case 'DescribeTable':
        return this.#withTable(TableName, send, (Table) => ({ body: { Table: table?.describe(Table) ?? Table } }));
      case 'UpdateTable':
        return input.VectorIndexUpdates
          ? this.#withTable(TableName, send, (old) => this.#update(old, input))
          : forward();
      case 'DeleteTable':
        this.#tables.delete(TableName);
        this.#timesToLive.delete(TableName);
        return forward();
      case 'SearchVectors':
        if (table) return { body: await table.search(input, send) };
        return this.#withTable(TableName, send, () => invalid('The table does not have the specified index'));
      case 'UpdateTimeToLive':
        return this.#withTable(TableName, send, () => this.#updateTimeToLive(input));
      case 'DescribeTimeToLive': {
        const AttributeName = this.#timesToLive.get(TableName);
        if (AttributeName === undefined) return forward();
        return { body: { TimeToLiveDescription: { TimeToLiveStatus: 'ENABLED', AttributeName } } };
      }
      case 'PutItem':
      case 'UpdateItem':
      case 'DeleteItem':
        return this.#write([input], forward);
      case 'TransactWriteItems':
        return this.#write(((input.TransactItems ?? []) as Writes).flatMap(Object.values), forward);
      case 'BatchWriteItem': {
        const writes = Object.entries<Writes>(input.RequestItems ?? {}).flatMap(([name, requests]) =>
          requests.flatMap(Object.values).map((write) => ({ ...write, TableName: name })),
        );
        return this.#write(writes, forward);
      }
      default:
        return forward();
    }
  }

  async #withTable(TableName: string, send: Send, work: (table: sdk.TableDescription) => Answer): Promise<Answer> {
    const reply = await send('DescribeTable', { TableName });
    return reply.body.Table ? work(reply.body.Table as sdk.TableDescription) : reply;
  }

  async #createTable({ VectorIndexes = [], ...input }: sdk.CreateTableInput, send: Send): Promise<Answer> {
    const {
      TableName = '',
      AttributeDefinitions = [],
      GlobalSecondaryIndexes = [],
      LocalSecondaryIndexes = [],
    } = input;
    const table = new VectorTable(TableName, input, this.settings);
    for (const index of VectorIndexes) table.create(index as Definition, AttributeDefinitions, input.BillingMode);
    const namesIn = (elements: { AttributeName?: string }[]): Set<unknown> =>
      new Set(elements.map(({ AttributeName }) => AttributeName));
    const keys = namesIn(
      [input, ...GlobalSecondaryIndexes, ...LocalSecondaryIndexes].flatMap((of) => of.KeySchema ?? []),
    );
    const searched = namesIn(VectorIndexes.flatMap(({ SearchSchema = [] }) => SearchSchema));
    // dynalite refuses a definition that none of its own indexes uses.
    const known = AttributeDefinitions.filter(({ AttributeName: name }) => keys.has(name) || !searched.has(name));
    const reply = await send('CreateTable', { ...input, AttributeDefinitions: known });
    const { TableDescription } = reply.body as sdk.CreateTableOutput;
    if (!TableDescription) return reply;
    this.#tables.set(TableName, table);
    return { body: { TableDescription: table.describe(TableDescription) } };
  }

  #update(described: sdk.TableDescription, input: sdk.UpdateTableInput): Answer {
    const { TableName = '', VectorIndexUpdates = [], AttributeDefinitions = [] } = input;
    demand(VectorIndexUpdates.length === 1, 'Only one vector index can be created or deleted at a time');
    const { Create, Delete } = VectorIndexUpdates[0] ?? {};
    const table = this.#tables.get(TableName) ?? new VectorTable(TableName, described, this.settings);
    this.#tables.set(TableName, table);
    if (Create)
      table.create(Create as Definition, AttributeDefinitions, described.BillingModeSummary?.BillingMode, true);
    else if (!table.delete(Delete?.IndexName ?? '')) return failure('ResourceNotFoundException', 'No such index');
    return { body: { TableDescription: table.describe(described) } };
  }

  #updateTimeToLive({ TableName = '', TimeToLiveSpecification }: sdk.UpdateTimeToLiveInput): Answer {
    const { AttributeName, Enabled } = TimeToLiveSpecification ?? {};
    demand(AttributeName && Enabled !== undefined, 'TimeToLiveSpecification needs AttributeName and Enabled');
    demand(Enabled !== this.#timesToLive.has(TableName), `TimeToLive is already ${Enabled ? 'enabled' : 'disabled'}`);
    if (Enabled) this.#timesToLive.set(TableName, AttributeName);
    else this.#timesToLive.delete(TableName);
    return { body: { TimeToLiveSpecification } };
  }

  async #write(writes: readonly Write[], forward: () => Promise<Answer>): Promise<Answer> {
    for (const write of writes) this.#tables.get(write.TableName)?.check(write.Item ?? assignedBy(write));
    const answer = await forward();
    if ((answer.status ?? 200) !== 200) return answer;
    for (const { TableName, Item, Key } of writes) this.#tables.get(TableName)?.noteWrite(Item ?? Key ?? {});
    return answer;
  }
}

/** The top-level attributes that an update sets to a given value. */
function assignedBy({ UpdateExpression = '', ExpressionAttributeNames, ExpressionAttributeValues }: Write): WireItem {
  const assignments = [...UpdateExpression.matchAll(/(?:SET\s|,)\s*(#?\w+)\s*=\s*(:\w+)/gi)];
  return Object.fromEntries(
    assignments.map(([, name = '', value = '']) => [
      ExpressionAttributeNames?.[name] ?? name,
      ExpressionAttributeValues?.[value] ?? {},
    ]),
  );
}
