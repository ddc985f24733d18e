import { SqlError, SqlState } from '../../../catalog/errors.js';
import { concurrentUpdate, duplicateKey, keyText } from '../../../catalog/write-errors.js';
import type { Cluster } from '../transport/cluster.js';
import { permissionHint, Refusal, unreachable } from '../transport/failure.js';
import type { Failure } from './bulk.js';
import type { Operation } from './destination.js';
import type { FailoverCheck } from './failover.js';
import { fetchDocuments } from './prechecks.js';

/** What to tell the client of an operation that was not acknowledged. */
export async function errorFor(
  cluster: Cluster,
  { operation, fault, inDoubt }: Failure,
  hasFailedOver: FailoverCheck,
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

  if (fault.status === 409) {
    if (await hasFailedOver(operation, fault.shard ?? '')) {
      return unknownOutcome(operation, `The primary shard may have failed while key ${key} was written.`);
    }
    if (operation.change.kind !== 'insert') return concurrentUpdate(operation.change);
    if (primaryKey.includes('_routing') && (await isTakenByOtherRouting(cluster, operation, signal))) {
      return new SqlError(SqlState.featureNotSupported, `Cannot write to ${schema}.${table}: the _id is taken`, {
        detail: `Key ${key} is new, but its shard holds the same _id under another routing.`,
        hint: 'Choose another _id.',
      });
    }
    return duplicateKey(operation.change);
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
