import { SqlError, SqlState } from '../../catalog/errors.js';

export interface Cause {
  readonly type?: string;
  readonly reason?: string;
  readonly root_cause?: readonly Cause[];
  readonly caused_by?: Cause;
}

/** What every search says about its own completeness. */
export interface Completeness {
  readonly timed_out?: boolean;
  readonly _shards?: {
    readonly total: number;
    readonly successful: number;
    readonly failed: number;
    readonly failures?: readonly { readonly reason?: Cause }[];
  };
}

/** The cluster answered, and its answer was no. */
export class Refusal extends SqlError {
  constructor(
    readonly status: number,
    store: string,
    cause: Cause | string | undefined,
  ) {
    const { code, hint } = meanings[status] ?? { code: SqlState.systemError };
    super(code, `${store} answered ${status}: ${describe(cause)}`, hint === undefined ? {} : { hint });
  }
}

const meanings: Record<number, { readonly code: string; readonly hint: string }> = {
  401: {
    code: SqlState.invalidAuthorization,
    hint: 'Check the username and password, in OPENSEARCH_URL or in pgspan.yaml.',
  },
  403: {
    code: SqlState.insufficientPrivilege,
    hint:
      'pgspan needs the permissions indices:admin/resolve/index, indices:admin/mappings/get, indices:data/read/* and ' +
      'indices:monitor/settings/get. If it may see only some indexes, list them under "include" in pgspan.yaml.',
  },
  404: {
    code: SqlState.undefinedTable,
    hint: 'The index is gone, or a read stood still until its point in time expired. Run the statement again.',
  },
  429: { code: SqlState.insufficientResources, hint: 'The cluster is overloaded. Try again later.' },
};

function describe(cause: Cause | string | undefined): string {
  if (typeof cause !== 'object') return cause?.slice(0, 300) || 'no reason given';
  const { type, reason, caused_by } = cause.root_cause?.[0] ?? cause;
  return `${reason ?? type}${caused_by ? `: ${describe(caused_by)}` : ''}`.slice(0, 1000);
}

/** Time-outs and lost shards come with status 200, and an unassigned shard is not even counted as failed. */
export function requireComplete(store: string, { timed_out, _shards: shards }: Completeness): void {
  const incomplete = (why: string): SqlError =>
    new SqlError(SqlState.systemError, `${store} gave a partial result: ${why}`, {
      hint: "Check the cluster's health, then run the statement again.",
    });
  if (timed_out) throw incomplete('the search timed out');
  if (shards && (shards.failed > 0 || shards.successful < shards.total)) {
    const cause = describe(shards.failures?.[0]?.reason);
    throw incomplete(`${shards.successful} of ${shards.total} shards answered (${cause})`);
  }
}
