// What the stand-ins share: calls to the dynalite behind them, and errors as DynamoDB words them.
import type { Answer, StoreRequest } from '../relay.js';

/** An attribute value as it travels, with binary in base64. */
export interface WireValue {
  S?: string;
  N?: string;
  B?: string;
  M?: WireItem;
  L?: WireValue[];
}

export type WireItem = Record<string, WireValue>;

export interface Reply extends Answer {
  readonly status: number;
  readonly body: {
    readonly __type?: string;
    readonly message?: string;
    readonly Item?: WireItem;
    readonly Items?: WireItem[];
    readonly LastEvaluatedKey?: WireItem;
    readonly Table?: { readonly KeySchema: readonly { readonly AttributeName: string }[] };
  };
}

export type Send = (operation: string, input: object) => Promise<Reply>;

export type Interceptor = (request: StoreRequest, forward: () => Promise<Answer>) => Promise<Answer>;

export function senderFor(endpoint: string, { headers }: StoreRequest): Send {
  return async (operation, input) => {
    const response = await fetch(endpoint, {
      method: 'POST',
      headers: {
        authorization: String(headers.authorization),
        'x-amz-date': String(headers['x-amz-date']),
        'x-amz-target': `DynamoDB_20120810.${operation}`,
        'content-type': 'application/x-amz-json-1.0',
      },
      body: JSON.stringify(input),
    });
    return { status: response.status, body: (await response.json()) as Reply['body'] };
  };
}

export function invalid(message: string): Reply {
  return failure('ValidationException', message);
}

export function failure(type: string, message: string, more: object = {}): Reply {
  return { status: 400, body: { __type: `com.amazonaws.dynamodb.v20120810#${type}`, message, ...more } };
}
