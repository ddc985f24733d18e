import { SqlError, SqlState } from '../../../catalog/errors.js';
import { concurrentUpdate, duplicateKey, keyText } from '../../../catalog/write-errors.js';
import type { Call, Cluster } from '../transport/cluster.js';
import { permissionHint, Refusal, unreachable } from '../transport/failure.js';
import type { Failure } from './bulk.js';
import type { Operation } from './destination.js';
import { fetchDocuments } from './prechecks.js';

/** What to tell the client of an operation that was not acknowledged. */
export async function errorFor(
  cluster: Cluster,
  { operation, fault, inDoubt }: Failure,
  signal: AbortSignal,
): Promise<SqlError> {
  const { schema, name: table, primaryKey } = operation.change.source.table;
  const key = keyText(operation.change);
  const cause = fault instanceof SqlError ? fault : unreachable(cluster.name, fault);

  // Finding the document as it was to be written proves nothing: another client may have made the same change.
  if (inDoubt) {
    return unknownOutcome(
      operation,
      `An answer about key ${key} was lost. The last attempt ended with: ${cause.message}`,
    );
  }
  if (!(fault instanceof Refusal)) return cause;

  if (fault.status === 409 && operation.change.kind === 'insert') {
    if (primaryKey.includes('_routing') && (await isTakenByOtherRouting(cluster, operation, signal))) {
      return new SqlError(SqlState.featureNotSupported, `Cannot write to ${schema}.${table}: the _id is taken`, {
        detail: `Key ${key} is new, but its shard holds the same _id under another routing.`,
        hint: 'Choose another _id.',
      });
    }
    return duplicateKey(operation.change);
  }
  if (fault.status === 409) {
    if (!(await hasFailedOver(cluster, operation.index, fault))) return concurrentUpdate(operation.change);
    return unknownOutcome(operation, `The primary shard failed while key ${key} was written.`);
  }
  if (fault.status === 413) {
    const hint = "The request exceeds the cluster's http.max_content_length.";
    return new SqlError(SqlState.programLimitExceeded, fault.message, { hint });
  }
  if (fault.code === SqlState.insufficientPrivilege) {
    const hint = permissionHint(fault.reason) ?? 'Allow writes to the index, and check that it has no write block.';
    return new SqlError(fault.code, fault.message, { hint });
  }
  if (fault.reason.startsWith('routing is required')) {
    return new SqlError(SqlState.notNullViolation, `Cannot write to ${schema}.${table}: it requires a routing`, {
      detail: `Key ${key} has none.`,
      hint: 'Give _routing a value that is not empty.',
      schema,
      table,
      column: '_routing',
    });
  }
  if (fault.status !== 400 || fault.code !== SqlState.systemError) return fault;
  return new SqlError(SqlState.dataException, `Cannot write to ${schema}.${table}: ${fault.reason}`, {
    detail: `OpenSearch rejected the row with key ${key}.`,
    hint: "Compare the value with the field's mapping.",
    schema,
    table,
  });
}

export function unknownOutcome({ change }: Operation, detail: string): SqlError {
  const { schema, name: table } = change.source.table;
  const message = `The write to ${schema}.${table} may or may not have been applied`;
  const hint = 'Read the row to see whether it was.';
  return new SqlError(SqlState.completionUnknown, message, { detail, hint, schema, table });
}

async function isTakenByOtherRouting(cluster: Cluster, operation: Operation, signal: AbortSignal): Promise<boolean> {
  const [holder] = await fetchDocuments(cluster, operation.index, [operation], signal).catch(() => []);
  return holder?.found === true && holder._routing !== operation.routing;
}

/**
 * Whether the primary that wrote the conflicting document has been replaced. The cluster sends a failed primary's writes
 * to the next one, where a write that had been replicated conflicts with itself.
 */
async function hasFailedOver(cluster: Cluster, index: string, { reason, shard = '' }: Refusal): Promise<boolean> {
  const [, term] = /current document has seqNo \[\d+] and primary term \[(\d+)]/.exec(reason) ?? [];
  if (term === undefined) return false;
  type State = { metadata?: { indices: Record<string, { primary_terms: Record<string, number> }> } };
  const path = `/_cluster/state/metadata/${encodeURIComponent(index)}`;
  try {
    const call: Call = { method: 'GET', path, parameters: { filter_path: 'metadata.indices.*.primary_terms' } };
    const { metadata } = (await cluster.send<State>(call)).body;
    return (metadata?.indices[index]?.primary_terms[shard] ?? 0) > Number(term);
  } catch (error) {
    // A cluster that withholds its state leaves the conflict as it is, and one that cannot be reached leaves it in doubt.
    return !(error instanceof Refusal) || error.mayPass;
  }
}
