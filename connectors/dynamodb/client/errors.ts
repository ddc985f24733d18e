// What a failed request means: whether to try again, whether it may have had an effect, and what to tell the user.
import type { CancellationReason } from '@aws-sdk/client-dynamodb';
import { SqlError, SqlState } from '../../../catalog/errors.js';
import { Hang } from '../../retry.js';
import { isAbsence, isInterruption } from '../../socket-errors.js';

const throttling = new Set([
  'ProvisionedThroughputExceededException',
  'ThrottlingException',
  'RequestLimitExceeded',
  'Throttling',
]);
const badCredentials = new Set([
  'CredentialsProviderError',
  'TokenProviderError',
  'UnrecognizedClientException',
  'InvalidSignatureException',
  'IncompleteSignatureException',
  'MissingAuthenticationTokenException',
  'ExpiredTokenException',
  'ExpiredToken',
  'InvalidClientTokenId',
  'SignatureDoesNotMatch',
]);

/** How DynamoDB says that a key, or an index's name, does not fit the table. It has no code for that. */
const layoutMismatches = [
  /key element does not match the schema/,
  /starting key is invalid/,
  /missed key schema element|Query key condition not supported/,
  /parameter type does not match schema type/,
  /Missing the key|Type mismatch for (?:Index )?key/i,
  /This attribute is part of the key|can only contain non-primary key attributes/,
  /does not have the specified index|Cannot read from backfilling|does not project/,
];

export interface RequestTarget {
  /** The store, as messages call it. */
  readonly store: string;
  readonly operation: string;
  readonly table?: string;
  readonly index?: string;
}

/** What the SDK can throw: a refusal by DynamoDB or STS, the socket's error, or its own. */
export interface Fault extends NodeJS.ErrnoException {
  readonly $metadata?: { readonly httpStatusCode?: number; readonly clockSkewCorrected?: boolean };
  readonly CancellationReasons?: CancellationReason[];
}

/** A request did not fit the table: the table or its index is gone, or has other keys than were described. */
export class StaleLayout extends SqlError {
  /** `how` becomes the reason of a `TableChanged`. */
  constructor(
    code: string,
    message: string,
    readonly how: string,
  ) {
    super(code, message, {
      hint: "Check the table's name and region. If it has just changed, run SELECT pgspan.refresh().",
    });
  }
}

/** KMS does not let pgspan's identity decrypt a table. `key` is the ARN of the key, if the denial names it. */
export class KeyDenied extends SqlError {
  readonly key: string | undefined;

  constructor(message: string, detail: string) {
    const key = /arn:[\w-]+:kms:[\w-]+:\d+:key\/[\w-]+/.exec(detail)?.[0];
    super(SqlState.insufficientPrivilege, message, {
      detail,
      hint: `Allow kms:Decrypt on ${key ?? "the table's KMS key"} for the IAM identity that pgspan runs as, in the key's policy too. pgspan doctor prints the policy.`,
    });
    this.key = key;
  }
}

/** An answer with status 200 that lacks what every such answer has. */
export class BrokenAnswer extends Error {}

/** A batch that came back with all its keys unprocessed, or a transaction that was cancelled for throttling. */
export class NoProgress extends Error {}

function statusOf(error: Fault): number {
  return error.$metadata?.httpStatusCode ?? 0;
}

/** Whether the message of a ValidationException, or of a transaction's ValidationError, says that the table has changed. */
export function isLayoutMismatch(message: string): boolean {
  return layoutMismatches.some((pattern) => pattern.test(message));
}

export function isThrottling(error: Fault): boolean {
  return throttling.has(error.name) || statusOf(error) === 429 || error instanceof NoProgress;
}

/** Whether the request may still be on its way. The SDK calls a broken connection a time-out too, but keeps its code. */
export function isUnanswered(error: Fault): boolean {
  return error instanceof Hang || (error.name === 'TimeoutError' && !error.code) || error.code === 'ETIMEDOUT';
}

/** A store that is absent is restarting if it has answered before. Otherwise its address is likely wrong. */
export function isPassing(error: Fault, hasAnswered: boolean): boolean {
  if (isThrottling(error) || error instanceof BrokenAnswer || statusOf(error) >= 500) return true;
  return isInterruption(error) || (hasAnswered && isAbsence(error));
}

/** Whether the request was turned down or never left, so that it has changed nothing and never will. */
export function hadNoEffect(error: Fault): boolean {
  const status = statusOf(error);
  if (status >= 400 && status < 500) return status !== 408;
  const neverConnected =
    error.code === 'ECONNREFUSED' || error.syscall === 'connect' || error.syscall === 'getaddrinfo';
  return neverConnected || badCredentials.has(error.name);
}

/** Turns whatever a request threw into an error that names the cause and the remedy. */
export function storeError(cause: unknown, attempt: RequestTarget): SqlError {
  if (cause instanceof SqlError) return cause;
  const { store, operation, index } = attempt;
  const error: Fault = cause instanceof Error ? cause : new Error(String(cause));
  if (isThrottling(error)) {
    return new SqlError(SqlState.insufficientResources, `${store} kept throttling ${describe(attempt)}`, {
      hint: "Try again later, do less at a time, or raise the table's capacity or its on-demand maximum.",
    });
  }
  if (error.name === 'AccessDeniedException' && /KMS key access denied|kms:Decrypt|AWSKMS/.test(error.message)) {
    return new KeyDenied(`KMS denied kms:Decrypt to ${store}, for ${describe(attempt)}`, error.message);
  }
  if (error.name === 'AccessDeniedException') {
    const resource = index === undefined ? '' : " on the index's own ARN (table/*/index/*)";
    return new SqlError(SqlState.insufficientPrivilege, `${store} denied dynamodb:${describe(attempt)}`, {
      detail: error.message,
      hint: `Allow dynamodb:${operation}${resource} for the IAM identity that pgspan runs as. pgspan doctor prints the policy.`,
    });
  }
  // STS's name for a denial lacks the suffix.
  if (error.name === 'AccessDenied') {
    return new SqlError(SqlState.invalidAuthorization, `STS denied sts:AssumeRole for ${store}`, {
      detail: error.message,
      hint: "Check role_arn and external_id, the role's trust policy, and that pgspan's own identity may assume it.",
    });
  }
  if (badCredentials.has(error.name)) {
    // AWS's message for a bad signature quotes the request, session token included.
    return new SqlError(SqlState.invalidAuthorization, `no valid AWS credentials for ${store} (${error.name})`, {
      hint: 'Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or sign in again if they have expired.',
    });
  }
  if (error.message === 'Region is missing') {
    return new SqlError(SqlState.configFileError, `no AWS region is set for ${store}`, {
      hint: "Set AWS_REGION, or the schema's region in pgspan.yaml.",
    });
  }
  if (error.name === 'ResourceNotFoundException') {
    const how =
      index === undefined ? 'DynamoDB does not find it' : `DynamoDB does not find it, or its index "${index}"`;
    return new StaleLayout(SqlState.undefinedTable, `${store} found nothing to serve ${describe(attempt)}`, how);
  }
  if (statusOf(error) >= 300) {
    // An answer without an error's type is some proxy's, and is not quoted.
    const reason = '$fault' in error && error.name !== 'Unknown' ? error.message : `status ${statusOf(error)}`;
    const message = `${store} failed ${describe(attempt)}: ${reason}`;
    if (error.name === 'ValidationException' && isLayoutMismatch(reason)) {
      return new StaleLayout(SqlState.systemError, message, 'it has other keys or indexes');
    }
    return new SqlError(SqlState.systemError, message, {
      hint: 'If the table or its indexes have changed, run SELECT pgspan.refresh(). Otherwise try again.',
    });
  }
  return new SqlError(SqlState.connectionFailure, `cannot reach ${store}: ${whyUnreachable(error)}`, {
    hint: 'Check the network, and the region and endpoint (AWS_REGION, AWS_ENDPOINT_URL_DYNAMODB).',
  });
}

function whyUnreachable(error: Fault): string | undefined {
  if (error instanceof BrokenAnswer) return "its answer is cut short, or is not DynamoDB's";
  if (error.syscall === 'connect' && error.message) return error.message;
  if (isUnanswered(error)) return 'it does not answer';
  return isInterruption(error) ? `the connection broke (${error.code})` : error.message.split('\n')[0] || error.code;
}

function describe({ operation, table, index }: RequestTarget): string {
  if (table === undefined) return operation;
  return `${operation} on ${index === undefined ? '' : `index "${index}" of `}table "${table}"`;
}
