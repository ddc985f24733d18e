import { SqlError, SqlState } from '../../../catalog/errors.js';
import { patienceSeconds, withRetries } from '../../retry.js';
import { layoutOf, type TableLayout } from '../model/layout.js';
import { isPassing, isThrottling, type RequestTarget, StaleLayout, storeError } from './errors.js';
import { GetBatcher } from './get-batcher.js';
import { RateLimiter } from './rate-limiter.js';
import { type AwsAccount, type Input, type Operation, type Output, Transport } from './transport.js';

export interface DynamoConnection extends AwsAccount {
  /** The part of a table's or index's provisioned capacity, or on-demand maximum, that may be used. */
  readonly capacityShare?: number;
  /** For each table and global index, provisioned or not. */
  readonly maxReadUnitsPerSecond?: number;
  /** Patterns of `table/index`, for the global indexes that are known to lack no item that has their keys. */
  readonly completeIndexes?: readonly string[];
  /** Patterns of the eventually consistent global tables that are known to be written in this region only. */
  readonly singleWriterTables?: readonly string[];
  readonly retrySeconds?: number;
}

export interface ClientCall extends Omit<RequestTarget, 'store'> {
  readonly signal: AbortSignal;
  /** Slowed down if the request is throttled. */
  readonly limiter?: RateLimiter;
}

/** What DescribeTable found: the table, or that it is gone. Undefined if it could not be asked. */
type Description = Promise<TableLayout | StaleLayout | undefined>;

/** A hang is told by silence on the socket, so an answer that keeps coming over a slow line gets much longer. */
const attemptSeconds = 120;
const signatureRenewals = 2;
/** How long a check of a table waits for its description. */
const descriptionMs = 2000;

/** DynamoDB's API, with retries, a rate limiter for each table, and errors that a person can act on. */
export class DynamoClient {
  readonly transport: Transport;
  readonly batcher: GetBatcher;
  readonly #limiters = new Map<string, RateLimiter>();
  readonly #descriptions = new Map<string, { readonly askedAt: number; readonly description: Description }>();

  constructor(
    private readonly schema: string,
    readonly connection: DynamoConnection,
  ) {
    this.transport = new Transport(connection, patienceSeconds(connection.retrySeconds));
    this.batcher = new GetBatcher(this.transport);
  }

  send<Op extends Operation>(operation: Op, input: Input<Op>, signal: AbortSignal): Promise<Output<Op>> {
    const { TableName: table, IndexName: index } = input as { TableName?: string; IndexName?: string };
    return this.retry({ operation, table, index, signal }, (stop) => this.transport.attempt(operation, input, stop));
  }

  /** Repeats an attempt until it is answered, it fails for good, or the time for retries is up. */
  async retry<T>(call: ClientCall, attempt: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const { transport } = this;
    const { signal, limiter } = call;
    let renewals = 0;
    const mayPass = (error: Error): boolean => {
      if (isThrottling(error)) limiter?.slowDown();
      return transport.renewSignature(error) ? renewals++ < signatureRenewals : isPassing(error, transport.hasAnswered);
    };
    const policy = { signal, retrySeconds: this.connection.retrySeconds, attemptSeconds, isPassing: mayPass };
    try {
      return await withRetries(attempt, policy);
    } catch (error) {
      signal.throwIfAborted();
      const store = `DynamoDB${transport.host ? ` at ${transport.host}` : ''} (schema "${this.schema}")`;
      throw storeError(error, { ...call, store });
    }
  }

  async listTables(signal: AbortSignal): Promise<string[]> {
    const names: string[] = [];
    let start: string | undefined;
    do {
      const page = await this.send('ListTables', { ExclusiveStartTableName: start }, signal);
      names.push(...(page.TableNames ?? []));
      start = page.LastEvaluatedTableName;
    } while (start !== undefined);
    return names;
  }

  async describe(table: string, signal: AbortSignal): Promise<TableLayout> {
    // What is built on this description must not be checked against an older one.
    this.#descriptions.delete(table);
    const { Table } = await this.send('DescribeTable', { TableName: table }, signal);
    if (Table?.TableStatus === 'DELETING') {
      throw new StaleLayout(SqlState.undefinedTable, `DynamoDB is deleting table "${table}"`, 'it is being deleted');
    }
    if (!Table?.KeySchema) {
      throw new SqlError(SqlState.systemError, `DynamoDB does not describe the keys of table "${table}"`, {
        hint: 'If it is being created, run SELECT pgspan.refresh() once it is active.',
      });
    }
    return layoutOf(table, Table);
  }

  /** The table as it was at `time` or later, by `performance.now()`. All its readers and writers share one request. */
  describedSince(table: string, time: number): Description {
    const latest = this.#descriptions.get(table);
    if (latest && latest.askedAt >= time) return latest.description;
    const askedAt = performance.now();
    const description = this.describe(table, AbortSignal.timeout(descriptionMs)).catch((error: unknown) =>
      error instanceof StaleLayout ? error : undefined,
    );
    this.#descriptions.set(table, { askedAt, description });
    return description;
  }

  /** A limiter outlives a refresh. A local index draws on its table's capacity. */
  limiterOf(layout: TableLayout, use: 'read' | 'write', indexName?: string): RateLimiter {
    const { capacityShare = 0.5, maxReadUnitsPerSecond = Infinity } = this.connection;
    const index = layout.secondary.find(({ name, global }) => global && name === indexName) ?? layout.primary;
    const id = `${use} ${layout.name}/${index.name ?? ''}`;
    const limiter = this.#limiters.get(id) ?? new RateLimiter();
    this.#limiters.set(id, limiter);
    limiter.limit = Math.min(index.capacity[use] * capacityShare, use === 'read' ? maxReadUnitsPerSecond : Infinity);
    return limiter;
  }
}
