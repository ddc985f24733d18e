import pLimit from 'p-limit';
import type { Finding } from '../../catalog/connector.js';
import type { SchemaDeclaration } from '../../catalog/declarations.js';
import { isDenial, SqlError } from '../../catalog/errors.js';
import { tablesToShow } from '../../catalog/naming.js';
import { ownContext } from '../../catalog/read.js';
import { listCluster, mappingsCall, settingsCall } from './discover/listing.js';
import { SearchBatcher } from './discover/search-batcher.js';
import { nothing } from './dsl/query.js';
import type { MappingsAnswer } from './mapping/mapping.js';
import { type Cluster, pathOf } from './transport/cluster.js';
import { Refusal } from './transport/failure.js';
import { Requester, refreshIndexes } from './transport/requester.js';
import { tryAction } from './write/bulk.js';
import { inspectIndexes } from './write/index-facts.js';
import { fetchDocuments } from './write/prechecks.js';

const concurrentTables = 4;

/** Tries each kind of request that a table's statements send. It fetches no document and changes none. */
export async function diagnose(
  cluster: Cluster,
  schema: SchemaDeclaration,
  signal: AbortSignal,
  isWritten: (table: string) => boolean = () => false,
): Promise<Finding[]> {
  const attempt = async (subject: string, action: () => Promise<unknown>): Promise<Finding> => {
    try {
      await action();
      return { subject };
    } catch (problem) {
      if (!(problem instanceof SqlError) || signal.aborted) throw problem;
      return { subject, problem };
    }
  };

  const listing = listCluster(cluster, schema, signal);
  const connection = await attempt(`list the indexes of ${cluster.name}`, () => listing);
  if (connection.problem) return [connection];
  const { listed, refused } = await listing;

  const tryReads = async (target: string): Promise<Finding[]> => {
    const requester = new Requester(cluster, target, ownContext(signal));
    const empty = { size: 0, query: nothing };
    const settings = settingsCall(target, ['index.uuid']);
    const state = `/_cluster/state/version/${encodeURIComponent(target)}`;
    const mappings = requester.send<MappingsAnswer>('Get mapping', mappingsCall(target));
    const getAbsent = async (): Promise<void> => {
      const [index = target] = Object.keys(await mappings).sort();
      const call = { method: 'GET', path: pathOf(index, '_doc/pgspan'), parameters: { _source: 'false' } } as const;
      await cluster.send(call, signal).catch((error: unknown) => {
        if (!(error instanceof Refusal && error.status === 404)) throw error;
      });
    };
    return [
      await attempt(`get the mapping of ${target}`, () => mappings),
      await attempt(`search ${target}`, () => requester.search('Search', empty)),
      await attempt(`multi-search ${target}`, () => new SearchBatcher(cluster, signal).ask(target, [empty])),
      await attempt(`open and release a point in time on ${target}`, async () =>
        requester.release((await requester.openPointInTime()).id),
      ),
      ...optional(await attempt(`get the settings of ${target}`, () => cluster.send(settings, signal))),
      ...optional(await attempt(`get the index ${target}`, () => inspectIndexes(cluster, target, signal))),
      ...optional(
        await attempt(`get the cluster state of ${target}`, () => cluster.send({ method: 'GET', path: state }, signal)),
      ),
      ...optional(await attempt(`get a document of ${target}`, getAbsent)),
    ];
  };

  const tryWrites = async (target: string): Promise<Finding[]> => {
    // A write names an index, so the newest stands for those of an alias or pattern.
    let index: string | undefined;
    const findings = [
      await attempt(`inspect ${target} before a write`, async () => {
        index = (await inspectIndexes(cluster, target, signal))
          .map(({ name }) => name)
          .sort()
          .at(-1);
      }),
      await attempt(`refresh ${target}`, () => refreshIndexes(cluster, target, signal)),
    ];
    const name = index;
    if (name === undefined) return findings;
    const absent = { id: 'pgspan', routing: 'pgspan' };
    findings.push(await attempt(`multi-get from ${name}`, () => fetchDocuments(cluster, name, [absent], signal)));
    for (const action of ['index', 'update', 'delete'] as const) {
      let isTaken = true;
      const { subject, problem } = await attempt(`bulk ${action} in ${name}`, async () => {
        isTaken = await tryAction(cluster, name, action, signal);
      });
      const note = isTaken ? '' : ': ruled out by the field, masking or document rules of a role';
      findings.push({ subject: subject + note, ...(problem && { problem }) });
    }
    return findings;
  };

  const tables = tablesToShow(schema, new Set(listed.keys()));
  const written = new Set(
    tables.filter(({ name }) => isWritten(name) && !cluster.isServerless).map(({ source }) => source),
  );
  const findings = await pLimit(concurrentTables).map(new Set(tables.map(({ source }) => source)), async (target) => [
    ...(await tryReads(target)),
    ...(written.has(target) ? await tryWrites(target) : []),
  ]);
  return [
    connection,
    ...Array.from(refused, ([entry, problem]) => ({ subject: `list ${entry}`, problem })),
    ...findings.flat(),
  ];
}

/** The finding for a request that reads can do without, whose denial is therefore no problem. */
function optional({ subject, problem }: Finding): Finding[] {
  if (!problem) return [{ subject }];
  return isDenial(problem) ? [{ subject: `${subject} is optional, and denied. ${problem.fields.hint}` }] : [];
}
