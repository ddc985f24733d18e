import type { DynamoDB } from '@aws-sdk/client-dynamodb';
import { patienceSeconds, withRetries } from '../retry.js';
import { type Attempt, isPassing, isThrottling, storeError } from './errors.js';
import type { Index, Layout } from './model/layout.js';
import { Pace } from './pace.js';
import { LookupBatcher } from './read/lookup-batcher.js';
import { type Account, Transport } from './transport/transport.js';

export interface DynamoConnection extends Account {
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

export interface Call extends Omit<Attempt, 'store'> {
  readonly signal: AbortSignal;
  /** Told of throttling. */
  readonly pace?: Pace;
}

export type Request<Output> = (api: DynamoDB, options: { abortSignal: AbortSignal }) => Promise<Output>;

/** A hang is told by silence on the socket, so an answer that keeps coming over a slow line gets much longer. */
const attemptSeconds = 120;
const signatureRenewals = 2;

/** DynamoDB's API, with a pace for each table, with retries, and with errors that a person can act on. */
export class Client {
  readonly lookups: LookupBatcher;
  readonly #transport: Transport;
  readonly #paces = new Map<string, Pace>();

  constructor(
    private readonly schema: string,
    private readonly connection: DynamoConnection,
  ) {
    this.#transport = new Transport(connection, patienceSeconds(connection.retrySeconds));
    this.lookups = new LookupBatcher(this.#transport.api);
  }

  get completeIndexes(): readonly string[] {
    return this.connection.completeIndexes ?? [];
  }

  get singleWriterTables(): readonly string[] {
    return this.connection.singleWriterTables ?? [];
  }

  /** Sends a request until it is answered, it fails for good, or the time for retries is up. */
  async send<Output>({ signal, pace, ...call }: Call, request: Request<Output>): Promise<Output> {
    const transport = this.#transport;
    let renewals = 0;
    const mayPass = (error: Error): boolean => {
      if (isThrottling(error)) pace?.slowDown();
      return transport.renewSignature(error) ? renewals++ < signatureRenewals : isPassing(error, transport.hasAnswered);
    };
    const policy = { signal, retrySeconds: this.connection.retrySeconds, attemptSeconds, isPassing: mayPass };
    try {
      return await withRetries((abortSignal) => request(transport.api, { abortSignal }), policy);
    } catch (error) {
      signal.throwIfAborted();
      const store = `DynamoDB${transport.host ? ` at ${transport.host}` : ''} (schema "${this.schema}")`;
      throw storeError(error, { ...call, store });
    }
  }

  /** The pace outlives a refresh. A local index draws on its table's capacity. */
  paceOf(layout: Layout, indexName?: string): Pace {
    const index = layout.secondary.find(({ name, global }) => global && name === indexName) ?? layout.primary;
    return this.#pace(`${layout.name}/${index.name ?? ''}`, index.capacity, this.connection.maxReadUnitsPerSecond);
  }

  writePaceOf(layout: Layout, index: Index = layout.primary): Pace {
    return this.#pace(`${layout.name}/${index.name ?? ''} writes`, index.writeCapacity);
  }

  #pace(id: string, capacity: number, most = Infinity): Pace {
    const pace = this.#paces.get(id) ?? new Pace();
    this.#paces.set(id, pace);
    pace.limit = Math.min(capacity * (this.connection.capacityShare ?? 0.5), most);
    return pace;
  }

  close(): void {
    this.#transport.close();
  }
}
