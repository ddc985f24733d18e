// TransactWriteItems for dynalite, written from AWS's documentation.
import { isDeepStrictEqual } from 'node:util';
import type { Answer } from '../relay.js';
import {
  failure,
  type Interceptor,
  type WireItem as Item,
  invalid,
  type Reply,
  type Send,
  senderFor,
  type WireValue as Value,
} from './dynamo-calls.js';

interface Action {
  readonly TableName: string;
  readonly Key?: Item;
  readonly Item?: Item;
  readonly ConditionExpression?: string;
  readonly ExpressionAttributeNames?: Record<string, string>;
  readonly ExpressionAttributeValues?: Item | undefined;
}

const operations = { Put: 'PutItem', Update: 'UpdateItem', Delete: 'DeleteItem', ConditionCheck: 'UpdateItem' };
const tokenMs = 600_000;

/**
 * An `intercept` for a relay in front of the dynalite at `endpoint`, through which all its writers must go. A transaction
 * runs alone, so no request sees half of one, and TransactionConflict never arises unless a test injects it. It also
 * lets conditions compare maps and lists, which dynalite never finds equal.
 *
 * To inject faults, put a second relay in front, or call this from an interceptor of your own.
 */
export function transactions(endpoint: string): Interceptor {
  const gate = new Gate();
  const applied = new Map<string, { body: string; at: number }>();

  async function transactOnce(send: Send, body: string): Promise<Answer> {
    const { TransactItems, ClientRequestToken: token } = JSON.parse(body);
    const earlier = applied.get(token);
    if (earlier && Date.now() - earlier.at < tokenMs) {
      return earlier.body === body ? { body: {} } : failure('IdempotentParameterMismatchException', 'Token reused');
    }
    const answer = await transact(send, TransactItems);
    if (answer.status === 200 && token !== undefined) applied.set(token, { body, at: Date.now() });
    return answer;
  }

  return (request, forward) => {
    const { operation, body } = request;
    const send = senderFor(endpoint, request);
    if (operation === 'TransactWriteItems') return gate.alone(() => transactOnce(send, body));
    if (Object.values(operations).includes(operation) && documentTests(JSON.parse(body)).length > 0) {
      return gate.alone(async () => {
        const action: Action = JSON.parse(body);
        return send(operation, withDocumentsCompared(action, (await find(send, action)).old));
      });
    }
    return gate.together(forward);
  };
}

class Gate {
  #last: Promise<unknown> = Promise.resolve();
  readonly #sharing = new Set<Promise<unknown>>();

  alone<T>(work: () => Promise<T>): Promise<T> {
    const result = Promise.all([this.#last, ...this.#sharing]).then(work);
    this.#last = result.catch(() => {});
    return result;
  }

  together<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#last.then(work);
    const ended: Promise<unknown> = result.catch(() => {}).then(() => this.#sharing.delete(ended));
    this.#sharing.add(ended);
    return result;
  }
}

/** Applies each action by itself, and puts the old items back if any fails. */
async function transact(send: Send, items: Record<string, Action>[] = []): Promise<Reply> {
  if (items.length < 1 || items.length > 100) return invalid('Member must have length between 1 and 100');
  const steps = await Promise.all(
    items.map(async (item) => {
      const [kind, action] = Object.entries(item)[0] as [keyof typeof operations, Action];
      return { kind, action, ...(await find(send, action)) };
    }),
  );
  const unreadable = steps.find(({ reply }) => reply.status !== 200);
  if (unreadable) return unreadable.reply;
  if (steps.some(({ kind, action }) => kind === 'Update' && !('UpdateExpression' in action))) {
    return invalid('UpdateExpression must not be null');
  }
  if (new Set(steps.map(({ action, Key }) => JSON.stringify([action.TableName, Key]))).size < steps.length) {
    return invalid('Transaction request cannot include multiple operations on one item');
  }
  // JSON is a little larger than DynamoDB's own measure.
  if (Buffer.byteLength(JSON.stringify(steps.map(({ action, old }) => action.Item ?? old))) > 4.2 * 2 ** 20) {
    return invalid('Transaction request cannot be larger than 4 MB');
  }

  const replies = await Promise.all(
    steps.map(({ kind, action, old }) => send(operations[kind], withDocumentsCompared(action, old))),
  );
  const failed = replies.some(({ status }) => status !== 200);
  for (const { kind, action, Key, old } of steps) {
    if (!failed && kind !== 'ConditionCheck') continue;
    const { TableName } = action;
    await (old ? send('PutItem', { TableName, Item: old }) : send('DeleteItem', { TableName, Key }));
  }
  if (!failed) return { status: 200, body: {} };

  const CancellationReasons = replies.map(({ status, body }) => {
    if (status === 200) return { Code: 'None' };
    const unmet = body.__type?.endsWith('ConditionalCheckFailedException');
    return { Code: unmet ? 'ConditionalCheckFailed' : 'ValidationError', Message: body.message };
  });
  const codes = CancellationReasons.map(({ Code }) => Code).join(', ');
  return failure('TransactionCanceledException', `Transaction cancelled [${codes}]`, { CancellationReasons });
}

async function find(send: Send, action: Action): Promise<{ Key: Item; old: Item | undefined; reply: Reply }> {
  const { TableName } = action;
  const schema = (await send('DescribeTable', { TableName })).body.Table?.KeySchema ?? [];
  const source = action.Key ?? action.Item ?? {};
  const Key = Object.fromEntries(schema.map(({ AttributeName }) => [AttributeName, source[AttributeName] as Value]));
  const reply = await send('GetItem', { TableName, Key: action.Key ?? Key, ConsistentRead: true });
  return { Key, old: reply.body.Item, reply };
}

function documentTests({ ConditionExpression = '', ExpressionAttributeValues: values }: Action): RegExpExecArray[] {
  const tests = [...ConditionExpression.matchAll(/(#[\w#.[\]]+) = (:\w+)/g)];
  return tests.filter(([, , name = '']) => values?.[name]?.M ?? values?.[name]?.L);
}

/** Turns each equality of maps or lists that holds into a test that dynalite passes. */
function withDocumentsCompared(action: Action, item: Item | undefined): Action {
  let condition = action.ConditionExpression;
  const values = { ...action.ExpressionAttributeValues };
  for (const [test, path = '', name = ''] of documentTests(action)) {
    let stored: Value | undefined = { M: item ?? {} };
    for (const [step] of path.matchAll(/#?\w+/g)) {
      stored = step[0] === '#' ? stored?.M?.[action.ExpressionAttributeNames?.[step] ?? ''] : stored?.L?.[Number(step)];
    }
    if (!isDeepStrictEqual(withSortedSets(stored), withSortedSets(values[name]))) continue;
    condition = condition?.replace(test, `attribute_type(${path}, ${name})`);
    values[name] = { S: stored?.M ? 'M' : 'L' };
  }
  const ExpressionAttributeValues = action.ExpressionAttributeValues && values;
  return { ...action, ConditionExpression: condition, ExpressionAttributeValues };
}

function withSortedSets(value: Value | undefined): unknown {
  return JSON.parse(JSON.stringify(value ?? null), (name, member) =>
    /^[SNB]S$/.test(name) && Array.isArray(member) ? member.sort() : member,
  );
}
