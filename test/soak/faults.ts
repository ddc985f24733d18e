import { setTimeout as sleep } from 'node:timers/promises';
import type { Random } from '../../sandbox/random.js';
import type { Answer, RelayOptions, StoreAnswer, StoreRequest } from '../../sandbox/relay.js';
import { withSearchAltered } from '../../sandbox/traffic.js';

type Fault = (request: StoreRequest, forward: () => Promise<StoreAnswer>) => Promise<Answer | undefined>;

const dynamoError = (type: string) => ({ __type: `com.amazonaws.dynamodb.v20120810#${type}`, message: 'injected' });
const searchError = (type: string) => ({ error: { type, reason: 'injected' } });

const faults = {
  throttling: async ({ store }) =>
    store === 'dynamodb'
      ? { status: 400, body: dynamoError('ProvisionedThroughputExceededException') }
      : { status: 429, body: searchError('rejected_execution_exception') },
  unavailable: async ({ store }) => ({
    status: 503,
    body: store === 'dynamodb' ? dynamoError('ServiceUnavailable') : searchError('cluster_block_exception'),
  }),
  reset: () => Promise.reject(new Error('the relay drops the connection')),
  hang: () => sleep(1500, undefined),
  async unprocessedKeys({ operation, body }) {
    if (operation !== 'BatchGetItem') return undefined;
    return { body: { Responses: {}, UnprocessedKeys: JSON.parse(body).RequestItems } };
  },
  async cutReply({ operation }, forward) {
    // Nobody could close a point in time whose id was lost.
    if (operation === 'open_pit') return undefined;
    const answer = await forward();
    return { ...answer, body: answer.body.slice(0, answer.body.length >> 1) };
  },
  async failedShard({ operation }, forward) {
    if (operation !== 'search') return undefined;
    const answer = await forward();
    const _shards = { total: 2, successful: 1, skipped: 0, failed: 1 };
    const whole = JSON.parse(answer.body);
    const { hits } = whole.responses?.[0] ?? whole;
    return {
      ...answer,
      body: withSearchAltered(answer.body, { _shards, hits: { ...hits, hits: hits?.hits.slice(1) } }),
    };
  },
} satisfies Record<string, Fault>;

const names = Object.keys(faults) as (keyof typeof faults)[];
const passingPercent = 3;

/** One store's misbehaviour: a fault for a few requests, and now and then a spell in which all have the same. */
export class Weather {
  injected = 0;
  private spell = { fault: faults.hang as Fault, start: 0, end: 0 };

  constructor(private readonly random: Random) {}

  readonly intercept: RelayOptions['intercept'] = async (request, forward) => {
    // A point in time that the store refuses to close can only expire.
    if (request.operation === 'close_pit') return undefined;
    const fault = this.choose();
    if (fault) this.injected++;
    return fault?.(request, forward);
  };

  private choose(): Fault | undefined {
    const { random } = this;
    const now = Date.now();
    if (now > this.spell.end) {
      const start = now + random.integer(20_000, 90_000);
      // The longest spell outlasts pgspan's retries.
      this.spell = { fault: faults[random.pick(names)], start, end: start + random.pick([2000, 5000, 25_000]) };
    }
    if (now >= this.spell.start) return this.spell.fault;
    return random.chance(passingPercent) ? faults[random.pick(names)] : undefined;
  }
}
