import type { Answer, RelayOptions } from '../relay.js';
import { withSearchAltered } from '../traffic.js';

type Fault = NonNullable<RelayOptions['intercept']>;

const keyedOperations = ['GetItem', 'BatchGetItem', 'Query'];

function dynamoError(type: string, message: string): Answer {
  return { status: 400, body: { __type: `com.amazonaws.dynamodb.v20120810#${type}`, message } };
}

function alterSearches(changes: object): Fault {
  return async ({ operation }, forward) => {
    if (operation !== 'search' && operation !== 'count') return undefined;
    const answer = await forward();
    return { ...answer, body: withSearchAltered(answer.body, changes) };
  };
}

const denyKeyedReads: Fault = ({ operation }) =>
  keyedOperations.includes(operation)
    ? dynamoError('AccessDeniedException', `Not authorized to perform: dynamodb:${operation}`)
    : undefined;

const denyScans: Fault = ({ operation }) =>
  operation === 'Scan' ? dynamoError('AccessDeniedException', 'Not authorized to perform: dynamodb:Scan') : undefined;

/** What the real stores do on a bad day and the local ones never do. A case names one as its `fault`. */
export const faults = {
  failedShard: alterSearches({ _shards: { total: 2, successful: 1, skipped: 0, failed: 1 } }),
  unassignedShard: alterSearches({ _shards: { total: 2, successful: 1, skipped: 0, failed: 0 } }),
  timedOut: alterSearches({ timed_out: true }),
  denyKeyedReads,
  denyScans,
};
