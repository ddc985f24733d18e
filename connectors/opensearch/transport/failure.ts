import { SqlError, SqlState } from '../../../catalog/errors.js';
import type { Cause, Completeness, SearchReply } from '../dsl/response.js';

type Meaning = Readonly<{ code: string; hint: string }>;

const meanings = {
  login: {
    code: SqlState.invalidAuthorization,
    hint: "Check the schema's username and password, or its AWS credentials, region and service.",
  },
  permission: {
    code: SqlState.insufficientPrivilege,
    hint: 'Run pgspan doctor to see what is missing. If pgspan may see only some indexes, list them under "include".',
  },
  pointInTime: {
    code: SqlState.serializationFailure,
    hint: 'The read lost its point in time: a node left or restarted, or a cursor stood still too long. Run the statement again.',
  },
  gone: { code: SqlState.undefinedTable, hint: 'Check that the index exists and is open.' },
  overload: { code: SqlState.insufficientResources, hint: 'The cluster is overloaded. Try again later.' },
  gateway: { code: SqlState.connectionFailure, hint: 'Check that the cluster behind the proxy is running.' },
  other: { code: SqlState.systemError, hint: "Check the cluster's health and its log." },
} satisfies Record<string, Meaning>;

/** An error that the cluster itself has answered with. */
export class Refusal extends SqlError {
  readonly reason: string;
  /** The number of the shard that refused, where the answer names one. */
  readonly shard: string | undefined;
  readonly isExpiry: boolean;
  /** The same request may succeed in a moment. */
  readonly mayPass: boolean;

  constructor(
    readonly status: number,
    store: string,
    cause: Cause | string | undefined,
  ) {
    const [reason, types] = [describe(cause), typesIn(cause).join()];
    const { code, hint } = meanings[kindOf(status, reason, types)];
    super(code, `${store} answered ${status}: ${reason}`, { hint: permissionHint(reason) ?? hint });
    this.reason = reason;
    this.shard = typeof cause === 'object' ? cause.shard : undefined;
    this.isExpiry = code === meanings.login.code && /token.*expired/i.test(reason);
    // A search that is at fault itself gets 500 with its cause, or 503 for too many buckets.
    const isOutage = status === 500 ? /^$|node|connect|shard_not|unavailable/.test(types) : status > 501;
    const isOverload = status === 429 && !/too many point in time contexts/i.test(reason);
    const isLost = code === meanings.pointInTime.code;
    this.mayPass = isOverload || this.isExpiry || (isOutage && !isLost && !types.includes('too_many_buckets'));
  }
}

/** An answer that was dropped undecoded. A request for fewer documents may succeed. */
export class AnswerTooLarge extends SqlError {
  /** `bytes` is its size, or as much as is known of it. */
  constructor(
    store: string,
    readonly bytes: number,
    maxBytes: number,
  ) {
    super(SqlState.programLimitExceeded, `${store} gave an answer of more than ${maxBytes} bytes`, {
      hint: 'Select fewer or smaller columns, or lower pgspan.page_size.',
    });
  }
}

function kindOf(status: number, reason: string, types: string): keyof typeof meanings {
  // Amazon answers 403 to a bad signature too.
  if (status === 401 || (status === 403 && /signature|(?:security|authentication) token/i.test(reason))) return 'login';
  if (status === 403) return 'permission';
  // Only a point in time can name a node that has left.
  if (types.includes('search_context_missing') || reason.includes('no node found for id')) return 'pointInTime';
  if (status === 404 || types.includes('index_closed')) return 'gone';
  if (status === 429) return 'overload';
  return status === 502 || status === 504 ? 'gateway' : 'other';
}

function typesIn(cause: Cause | string | undefined): string[] {
  if (typeof cause !== 'object') return [];
  return [cause.type ?? '', ...[...(cause.root_cause ?? []), cause.caused_by].flatMap(typesIn)];
}

/** A proxy answers with anything it likes, and Amazon quotes a badly signed request, session token included. */
export function causeIn(answer: string, secret: string | undefined): Cause | string {
  const text = secret ? answer.replaceAll(secret, '…') : answer;
  try {
    const { error, message, Message } = JSON.parse(text) as Record<string, Cause | string | undefined>;
    return (
      error ??
      String(message ?? Message ?? text)
        .split('\n', 1)
        .join()
    );
  } catch {
    return text;
  }
}

const networkFault = /^E(?:CONN|PIPE|TIMEDOUT|HOST|NET|AI_AGAIN)/;

/** A proxy that loses the cluster halfway can end its answer as if it were whole, so broken JSON counts too. */
export function isPassing(error: NodeJS.ErrnoException): boolean {
  if (error instanceof Refusal) return error.mayPass;
  return (
    error instanceof SyntaxError || error.code === SqlState.connectionFailure || networkFault.test(error.code ?? '')
  );
}

/** No connection came about, so no node has seen the request. */
export function isUnsent({ code = '', syscall }: NodeJS.ErrnoException): boolean {
  return syscall === 'connect' || /^E(?:CONNREFUSED|NOTFOUND|AI_AGAIN)|CERT|VERIFY|ALERT_UNKNOWN_CA/.test(code);
}

export function unreachable(store: string, error: NodeJS.ErrnoException): SqlError {
  const problem = error instanceof SyntaxError ? 'its answer is not JSON' : error.message.trim() || error.code;
  return new SqlError(SqlState.connectionFailure, `Cannot reach ${store}: ${problem}`, { hint: remedyFor(error) });
}

function remedyFor({ code = '' }: NodeJS.ErrnoException): string {
  // A TLS alert is the cluster's complaint about pgspan's certificate.
  if (/ALERT.*(?:CERT|UNKNOWN_CA|HANDSHAKE)/.test(code)) {
    return 'If the cluster asks for a client certificate, name one that it trusts as cert_file and key_file.';
  }
  return /CERT|VERIFY/.test(code)
    ? "Check the host's name. If a private authority signed the certificate, name its PEM file as ca_file."
    : 'Check the URL, and that the cluster is running. A cluster that is merely slow needs a higher retry_seconds.';
}

/** The error for a request that could not be signed. It omits the cause's message, since that can quote secrets. */
export function unsigned(error: NodeJS.ErrnoException): SqlError {
  if (error.message === 'Region is missing') {
    return new SqlError(SqlState.configFileError, 'No AWS region is set for signing OpenSearch requests', {
      hint: "Set AWS_REGION, or region under the schema's aws in pgspan.yaml.",
    });
  }
  const code = isPassing(error) ? SqlState.connectionFailure : SqlState.invalidAuthorization;
  return new SqlError(code, `No AWS credentials for signing OpenSearch requests (${error.code ?? error.name})`, {
    hint: "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and check the role's trust policy.",
  });
}

/** The cluster will not run a search as it is written: scripts may be off, or a limit lower than usual. */
export function isRejection(error: unknown): boolean {
  return error instanceof Refusal && error.code === SqlState.systemError && !error.mayPass;
}

/** The user lacks the permission, or the cluster lacks the API. */
export function isWithheld(error: unknown): error is Refusal {
  return isRejection(error) || (error instanceof Refusal && error.code === SqlState.insufficientPrivilege);
}

/** A node has as many points in time open as it allows. */
export function lacksContexts(error: unknown): error is Refusal {
  return error instanceof Refusal && /too many Point In Time contexts/i.test(error.reason);
}

/** The security plugin's answer to a write from a user with field, document or masking rules. */
export function isRefusedForRules({ reason }: Refusal): boolean {
  return reason.includes('not supported when FLS or DLS or Fieldmasking is activated');
}

/** Throws for a part of a multi-search that failed or is partial. */
export function requireAnswer(store: string, reply: SearchReply): void {
  if (reply.error) throw new Refusal(reply.status, store, reply.error);
  requireComplete(store, reply);
}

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

/** The security plugin looks for these among a role's cluster permissions, whatever their names suggest. */
const clusterPermission = /^(?:cluster:.*|indices:data\/(?:read\/(?:msearch|mget)|write\/bulk))$/;

/** What to add to a role, if this is the security plugin's reason for a denial. */
export function permissionHint(reason: string): string | undefined {
  const actions = /no permissions for \[(.+?)\] and User/.exec(reason)?.[1]?.split(', ');
  if (!actions) return undefined;
  if (actions.every((action) => clusterPermission.test(action))) {
    return `Add ${actions.join(', ')} to the cluster_permissions of pgspan's role.`;
  }
  // A request also needs its parts, such as refresh[s] for a shard.
  const patterns = new Set(actions.map((action) => action.replace(/\[.*|(?<=refresh)$/, '*')));
  return (
    `Add ${[...patterns].join(', ')} to the allowed_actions of pgspan's role for the index. ` +
    'If pgspan may see only some indexes, list them under "include".'
  );
}
