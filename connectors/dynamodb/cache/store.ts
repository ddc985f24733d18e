import type { Need } from '../../../catalog/connector.js';
import { orError, SqlError, SqlState } from '../../../catalog/errors.js';
import { dollarsPerReadUnit, type ReadContext } from '../../../catalog/read.js';
import type { CacheEntries, CacheStore, StoreCost } from '../../../catalog/services.js';
import { Client, type DynamoConnection } from '../client/client.js';
import { anyArnOf, decryptionOf, writeActions } from '../iam.js';
import { DynamoEntries } from './entries.js';
import { indexName } from './items.js';
import {
  type CacheTable,
  type CacheTableSettings,
  checkDimensions,
  createCacheTable,
  describeCacheTable,
} from './table.js';

/** On demand in us-east-1. */
const dollarsPerWriteUnit = 0.625e-6;
const dollarsPerVectorByte = 0.52e-9;

const readActions = ['DescribeTable', 'GetItem', 'BatchGetItem', 'Query'].map((name) => `dynamodb:${name}`);

/** Keeps the entries of a semantic cache in a DynamoDB table of their own. */
export class DynamoCacheStore implements CacheStore {
  readonly #client: Client;
  readonly #spent = { readUnits: 0, writeUnits: 0, vectorWriteBytes: 0 };
  #table: CacheTable | undefined;

  constructor(
    private readonly settings: CacheTableSettings,
    connection: DynamoConnection,
  ) {
    this.#client = new Client(settings.schema, connection);
  }

  async open(context: ReadContext, dimensions?: number): Promise<CacheEntries> {
    return new DynamoEntries(this.#client, await this.#describe(context.signal, dimensions), context, this.#spent);
  }

  cost(): StoreCost {
    const { readUnits, writeUnits, vectorWriteBytes } = this.#spent;
    const dollars =
      readUnits * dollarsPerReadUnit + writeUnits * dollarsPerWriteUnit + vectorWriteBytes * dollarsPerVectorByte;
    return { ...this.#spent, dollars };
  }

  /** Makes the table unless it is there, and says whether it did. */
  createTable(dimensions: number, signal: AbortSignal): Promise<boolean> {
    return createCacheTable(this.#client, this.settings, dimensions, signal);
  }

  /** Checks its table, and says what an IAM policy must allow for using it. */
  async diagnose(signal: AbortSignal, dimensions: number | undefined): Promise<{ problem?: SqlError; uses: Need[] }> {
    const outcome = await orError(this.#describe(signal, dimensions));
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
  async #describe(signal: AbortSignal, dimensions?: number): Promise<CacheTable> {
    const { name, table } = this.settings;
    const found = this.#table ?? (await describeCacheTable(this.#client, this.settings, signal));
    if (!found.ready) {
      throw new SqlError(SqlState.systemError, `the table "${table}" or its vector index is still being built`, {
        hint: `"pgspan cache create ${name}" waits until it is ready.`,
      });
    }
    // A table that is made anew to fit the model is then seen without a restart.
    this.#table = undefined;
    if (dimensions !== undefined) checkDimensions(this.settings, found, dimensions);
    this.#table = found;
    return found;
  }
}
