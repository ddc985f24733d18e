import { SqlError, SqlState } from '../../catalog/errors.js';

const throttling = new Set(['ProvisionedThroughputExceededException', 'ThrottlingException', 'RequestLimitExceeded']);
const badCredentials = new Set([
  'CredentialsProviderError',
  'TokenProviderError',
  'UnrecognizedClientException',
  'InvalidSignatureException',
  'IncompleteSignatureException',
  'MissingAuthenticationTokenException',
  'ExpiredTokenException',
]);

export interface Attempt {
  /** The store, as messages call it. */
  readonly store: string;
  readonly operation: string;
  readonly table?: string;
  readonly index?: string;
}

export function isThrottling(error: unknown): boolean {
  return error instanceof Error && throttling.has(error.name);
}

export function throttledError(attempt: Attempt): SqlError {
  return new SqlError(SqlState.insufficientResources, `${attempt.store} kept throttling ${describe(attempt)}`, {
    hint: "Try again later, read less, or raise the table's read capacity.",
  });
}

/** Turns whatever the SDK threw into an error that names the cause and the remedy. */
export function storeError(cause: unknown, attempt: Attempt): SqlError {
  const { store, operation, index } = attempt;
  const error: NodeJS.ErrnoException = cause instanceof Error ? cause : new Error(String(cause));
  if (isThrottling(error)) return throttledError(attempt);
  if (error.name === 'AccessDeniedException') {
    const resource = index === undefined ? '' : " on the index's own ARN (table/*/index/*)";
    return new SqlError(SqlState.insufficientPrivilege, `${store} denied dynamodb:${describe(attempt)}`, {
      detail: error.message,
      hint: `Allow dynamodb:${operation}${resource} for the IAM identity that pgspan runs as.`,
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
    return new SqlError(SqlState.undefinedTable, `${store} found nothing to serve ${describe(attempt)}`, {
      hint: "Check the table's name and region. If it has just changed, run SELECT pgspan.refresh().",
    });
  }
  if ('$fault' in error) {
    return new SqlError(SqlState.systemError, `${store} failed ${describe(attempt)}: ${error.message}`, {
      hint: 'If the table or its indexes have changed, run SELECT pgspan.refresh(). Otherwise try again.',
    });
  }
  return new SqlError(SqlState.connectionFailure, `cannot reach ${store}: ${error.message || error.code}`, {
    hint: 'Check the network, and the region and endpoint (AWS_REGION, AWS_ENDPOINT_URL_DYNAMODB).',
  });
}

function describe({ operation, table, index }: Attempt): string {
  if (table === undefined) return operation;
  return `${operation} on ${index === undefined ? '' : `index "${index}" of `}table "${table}"`;
}
