import { isDenial, SqlError, SqlState } from '../../../catalog/errors.js';
import type { Completeness } from '../dsl/response.js';
import { type Answer, type Call, type Cluster, pathOf } from './cluster.js';

export function refreshCall(target: string): Call {
  return { method: 'POST', path: pathOf(target, '_refresh') };
}

export function requireWritable({ name, isServerless }: Cluster): void {
  if (!isServerless) return;
  throw new SqlError(
    SqlState.featureNotSupported,
    `Cannot write to ${name}: Serverless cannot be made to show a write`,
    {
      hint: 'Write with an OpenSearch client.',
    },
  );
}

/** Resolves once searches see every write that was acknowledged before. */
export async function refreshIndexes(
  cluster: Cluster,
  target: string,
  signal?: AbortSignal,
): Promise<Answer<Completeness>> {
  requireWritable(cluster);
  const answer = await cluster.send<Completeness>(refreshCall(target), signal).catch((error: unknown) => {
    if (!isDenial(error)) throw error;
    throw new SqlError(error.code, `Cannot refresh ${target}: ${error.message}`, {
      hint: "A write must see all writes before it. Add indices:admin/refresh* to the allowed_actions of pgspan's role for the index.",
    });
  });
  // Unassigned replicas count towards the total, and serve no search.
  const failed = answer.body._shards?.failed ?? 0;
  if (failed === 0) return answer;
  throw new SqlError(SqlState.systemError, `${cluster.name} failed to refresh ${failed} shards of ${target}`, {
    hint: "Check the cluster's health, and that indices:admin/refresh* is allowed on the index.",
  });
}
