import { setTimeout as sleep } from 'node:timers/promises';
import type { Need } from '../../../catalog/connector.js';
import { orError, SqlError, SqlState } from '../../../catalog/errors.js';
import { dollarsPerReadUnit, type ReadContext } from '../../../catalog/read.js';
import type { CacheEntries, CacheStore, StoreCost } from '../../../catalog/services.js';
import { DynamoClient, type DynamoConnection } from '../client/client.js';
import { StaleLayout } from '../client/errors.js';
import { Requests } from '../client/requests.js';
import { anyArnOf, decryptionOf, writeActions } from '../iam.js';
import type { TableLayout, VectorIndex } from '../model/layout.js';
import { requireSingleWriter } from '../write/global-tables.js';
import { DynamoEntries } from './entries.js';
import { cacheIndexOf, indexName, tableDefinition } from './items.js';

export interface CacheTableSettings {
  readonly name: string;
  /** The schema whose connection it uses, for messages. */
  readonly schema: string;
  readonly table: string;
}

interface CacheTable {
  readonly layout: TableLayout;
  readonly index: VectorIndex;
  readonly ready: boolean;
}

/** On demand in us-east-1. */
const dollarsPerWriteUnit = 0.625e-6;
const dollarsPerVectorByte = 0.52e-9;

const readActions = ['DescribeTable', 'GetItem', 'BatchGetItem', 'Query'].map((name) => `dynamodb:${name}`);

/** Keeps the entries of a semantic cache in a DynamoDB table of their own. */
export class DynamoCacheStore implements CacheStore {
  readonly #client: DynamoClient;
  readonly #spent = { readUnits: 0, writeUnits: 0, vectorWriteBytes: 0 };
  #table: CacheTable | undefined;

  constructor(
    private readonly settings: CacheTableSettings,
    connection: DynamoConnection,
  ) {
    this.#client = new DynamoClient(settings.schema, connection);
  }

  async open(context: ReadContext, dimensions?: number): Promise<CacheEntries> {
    const { layout, index } = await this.#readyTable(context.signal, dimensions);
    const meter: ReadContext['meter'] = (usage) => {
      this.#spent.readUnits += usage.readUnits;
      context.meter(usage);
    };
    const requests = new Requests(this.#client, layout, { ...context, consistentRead: true, meter });
    return new DynamoEntries(requests, index, this.#spent);
  }

  cost(): StoreCost {
    const { readUnits, writeUnits, vectorWriteBytes } = this.#spent;
    const dollars =
      readUnits * dollarsPerReadUnit + writeUnits * dollarsPerWriteUnit + vectorWriteBytes * dollarsPerVectorByte;
    return { ...this.#spent, dollars };
  }

  /** Does whatever is left to do, so it can be run again. Resolves, once the table is ready, to whether it is new. */
  async createTable(dimensions: number, signal: AbortSignal): Promise<boolean> {
    const client = this.#client;
    const { table } = this.settings;
    let found = await this.#describe(signal);
    const isNew = !found;
    if (isNew) {
      await client.retry({ operation: 'CreateTable', table, signal }, (stop) =>
        client.transport.attempt('CreateTable', tableDefinition(table, dimensions), stop).catch((error: Error) => {
          if (error.name !== 'ResourceInUseException') throw error;
        }),
      );
    }
    // DescribeTable may not know a table for a moment after CreateTable.
    for (let pauseMs = 25; found ? !found.ready : pauseMs < 20_000; pauseMs *= 2) {
      await sleep(Math.min(pauseMs, 2000), undefined, { signal });
      found = await this.#describe(signal);
    }
    this.#table = found;
    await this.#readyTable(signal, dimensions);

    const { TimeToLiveDescription: ttl } = await client.send('DescribeTimeToLive', { TableName: table }, signal);
    if (ttl?.AttributeName !== 'expires_at' || !ttl.TimeToLiveStatus?.startsWith('ENABL')) {
      const TimeToLiveSpecification = { AttributeName: 'expires_at', Enabled: true };
      await client.send('UpdateTimeToLive', { TableName: table, TimeToLiveSpecification }, signal);
    }
    return isNew;
  }

  /** Checks its table, and says what an IAM policy must allow for using it. */
  async diagnose(signal: AbortSignal, dimensions: number | undefined): Promise<{ problem?: SqlError; uses: Need[] }> {
    const outcome = await orError(this.#readyTable(signal, dimensions));
    const [table, problem] = outcome instanceof SqlError ? [undefined, outcome] : [outcome, undefined];
    const resource = table?.layout.arn ?? anyArnOf(this.settings.table);
    const onTable = [...readActions, ...writeActions].map((action) => ({ action, resource }));
    const onIndex = { action: 'dynamodb:SearchVectors', resource: `${resource}/index/${indexName}` };
    const key = table?.layout.kmsKey;
    return { problem, uses: [...onTable, onIndex, ...(key ? [decryptionOf(key)] : [])] };
  }

  close(): void {
    this.#client.transport.close();
  }

  /** Rejects unless the table is ready for use, and for vectors of this length if one is given. */
  async #readyTable(signal: AbortSignal, dimensions?: number): Promise<CacheTable> {
    const { name, table } = this.settings;
    const found = this.#table ?? (await this.#describe(signal));
    // A table that is made anew to fit the model is then seen without a restart.
    this.#table = undefined;
    if (!found) {
      throw new SqlError(SqlState.undefinedTable, `the table "${table}" of the cache "${name}" does not exist`, {
        hint: `Run "pgspan cache create ${name}".`,
      });
    }
    if (!found.ready) {
      throw new SqlError(SqlState.systemError, `the table "${table}" or its vector index is still being built`, {
        hint: `"pgspan cache create ${name}" waits until it is ready.`,
      });
    }
    const taken = found.index.dimensions;
    if ((dimensions ?? taken) !== taken) {
      throw this.#unsuitable(`takes vectors of ${taken} dimensions, and the model gives ${dimensions}`);
    }
    this.#table = found;
    return found;
  }

  /** Undefined if there is no such table. Rejects one that was not made for a cache, so that it is never written to. */
  async #describe(signal: AbortSignal): Promise<CacheTable | undefined> {
    const layout = await orError(this.#client.describe(this.settings.table, signal));
    if (layout instanceof StaleLayout) return undefined;
    if (layout instanceof SqlError) throw layout;
    const index = cacheIndexOf(layout);
    if (!index) {
      throw this.#unsuitable(
        "is not a cache's table",
        `It lacks the keys pk and sk, or the vector index ${indexName}.`,
      );
    }
    if (layout.replication === 'strong') {
      const detail = 'A cache needs transactions and time to live, and such a table has neither.';
      throw this.#unsuitable('is a strongly consistent global table', detail);
    }
    requireSingleWriter(this.#client, layout);
    return { layout, index, ready: index.ready && !layout.creating };
  }

  #unsuitable(problem: string, detail?: string): SqlError {
    const { name, table } = this.settings;
    const hint = `Set caches.${name}.table to a free name, and run "pgspan cache create ${name}".`;
    return new SqlError(SqlState.configFileError, `the table "${table}" ${problem}`, { detail, hint });
  }
}
