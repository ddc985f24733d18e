import { createServer, type Server } from 'node:http';
import type * as sdk from '@aws-sdk/client-dynamodb';
import type { Counts } from '../../sandbox/relay.js';
import { ServedTable } from './served-table.js';
import type { TableSpec } from './tables.js';

const namesPerListing = 100;

/** A read-only DynamoDB over generated tables. It spends little CPU, and refuses what it does not implement. */
export class StandIn {
  readonly server: Server;
  readonly #tables: ReadonlyMap<string, ServedTable>;
  #counts: Counts = { requests: 0, records: 0 };

  constructor(specs: readonly TableSpec[], delayMs: number) {
    this.#tables = new Map(specs.map((spec) => [spec.name, new ServedTable(spec)]));
    this.server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
      let body = '';
      const reply = (): void => {
        const [status, text] = this.#attempt(String(request.headers['x-amz-target']).replace(/^.*\./, ''), body);
        response.writeHead(status, { 'content-type': 'application/x-amz-json-1.0', 'content-length': text.length });
        response.end(text, 'latin1');
      };
      request.on('data', (chunk) => (body += chunk)).on('end', () => setTimeout(reply, delayMs));
    });
  }

  /** What has been answered since the last call. */
  takeCounts(): Counts {
    const counts = this.#counts;
    this.#counts = { requests: 0, records: 0 };
    return counts;
  }

  #attempt(operation: string, body: string): [status: number, text: string] {
    this.#counts.requests += 1;
    try {
      return [200, this.#answer(operation, JSON.parse(body) as never)];
    } catch (error) {
      return [400, JSON.stringify({ __type: 'ValidationException', message: (error as Error).message })];
    }
  }

  #answer(operation: string, input: never): string {
    switch (operation) {
      case 'ListTables':
        return this.#list(input);
      case 'DescribeTable':
        return JSON.stringify({ Table: this.#table(input).description() });
      case 'Scan':
        return this.#scan(input);
      case 'GetItem':
        return this.#get(input);
      case 'BatchGetItem':
        return this.#batchGet(input);
      default:
        throw new Error(`The stand-in has no ${operation}.`);
    }
  }

  #list({ ExclusiveStartTableName = '' }: sdk.ListTablesInput): string {
    const left = [...this.#tables.keys()].filter((name) => name > ExclusiveStartTableName).sort();
    const TableNames = left.slice(0, namesPerListing);
    return JSON.stringify({ TableNames, LastEvaluatedTableName: left[namesPerListing] && TableNames.at(-1) });
  }

  #scan(input: sdk.ScanInput): string {
    if (input.FilterExpression || input.IndexName) throw new Error('The stand-in has no filters and no indexes.');
    const { items, readUnits, lastKey } = this.#table(input).scan(input);
    this.#counts.records += items.length;
    return answer(input.Select === 'COUNT' ? '' : `"Items":[${items.join()}]`, {
      Count: items.length,
      ScannedCount: items.length,
      LastEvaluatedKey: lastKey,
      ConsumedCapacity: input.ReturnConsumedCapacity && { TableName: input.TableName, CapacityUnits: readUnits },
    });
  }

  #get(input: sdk.GetItemInput): string {
    const { items, readUnits } = this.#table(input).get([input.Key], input);
    this.#counts.records += items.length;
    return answer(items[0] ? `"Item":${items[0]}` : '', {
      ConsumedCapacity: input.ReturnConsumedCapacity && { TableName: input.TableName, CapacityUnits: readUnits },
    });
  }

  #batchGet({ RequestItems = {}, ReturnConsumedCapacity }: sdk.BatchGetItemInput): string {
    const capacities: sdk.ConsumedCapacity[] = [];
    const responses = Object.entries(RequestItems).map(([TableName, { Keys = [], ...reading }]) => {
      if (Keys.length > 100) throw new Error('Too many items requested for the BatchGetItem call');
      const { items, readUnits } = this.#table({ TableName }).get(Keys, reading);
      this.#counts.records += items.length;
      capacities.push({ TableName, CapacityUnits: readUnits });
      return `"${TableName}":[${items.join()}]`;
    });
    return answer(`"Responses":{${responses.join()}}`, {
      UnprocessedKeys: {},
      ConsumedCapacity: ReturnConsumedCapacity && capacities,
    });
  }

  #table({ TableName = '' }: { TableName: string | undefined }): ServedTable {
    const table = this.#tables.get(TableName);
    if (!table) throw new Error(`The stand-in has no table "${TableName}".`);
    return table;
  }
}

/** A JSON object from a member that is text already, and further members. */
function answer(member: string, others: object): string {
  const rest = JSON.stringify(others).slice(1, -1);
  return `{${member}${member && rest && ','}${rest}}`;
}
