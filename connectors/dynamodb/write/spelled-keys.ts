import { TableChanged } from '../../../catalog/errors.js';
import type { Field } from '../../../catalog/predicate.js';
import { ownContext, type Usage } from '../../../catalog/read.js';
import type { Row } from '../../../catalog/table.js';
import { equalityKey } from '../../../catalog/values/compare.js';
import { duplicateKey } from '../../../catalog/write-errors.js';
import type { Change } from '../../../catalog/writing.js';
import type { Client } from '../client.js';
import { StaleLayout } from '../errors.js';
import { mayMergeKeys } from '../model/key-values.js';
import { matcherFor } from '../model/matcher.js';
import { columnOf, type TableModel } from '../model/table.js';
import { type LookupStrategy, planLookup } from '../plan/plan-lookup.js';
import { startLookup } from '../read/lookup.js';
import { Requests } from '../read/requests.js';

/** A range of a sort key is searched for a duplicate only while it is this small, or each insert would reread the last. */
const mostNeighbours = 100;

/** The tables that have had a larger range, as they are looked up from then on. */
const busyModels = new WeakMap<TableModel, TableModel>();

class TooManyNeighbours extends Error {}

/** An insert's condition sees only its own spelling of the key, so the others are looked for first. */
export async function requireNewKeys(
  client: Client,
  model: TableModel,
  changes: readonly Change[],
  signal: AbortSignal,
): Promise<void> {
  const inserts = mayMergeKeys(model) ? changes.filter(({ kind }) => kind === 'insert') : [];
  if (inserts.length === 0) return;
  const byRange =
    !busyModels.has(model) && model.primaryKey.some((name) => model.spelledKeys.get(name)?.isEnumerable === false);
  const meter = ({ records }: Usage): void => {
    if (byRange && records >= mostNeighbours) throw new TooManyNeighbours();
  };
  const context = { ...ownContext(signal, meter), consistentRead: true, pageSize: mostNeighbours };
  try {
    const duplicate = await firstTaken(
      busyModels.get(model) ?? model,
      inserts,
      new Requests(client, model.layout, context),
    );
    if (duplicate) throw duplicateKey(duplicate);
  } catch (error) {
    if (error instanceof StaleLayout) throw new TableChanged(model, error.how);
    if (!(error instanceof TooManyNeighbours)) throw error;
    const spelledKeys = new Map(Array.from(model.spelledKeys, ([name, key]) => [name, key.enumerable(true)]));
    busyModels.set(model, { ...model, spelledKeys });
    await requireNewKeys(client, model, inserts, signal);
  }
}

async function firstTaken(
  model: TableModel,
  inserts: readonly Change[],
  requests: Requests,
): Promise<Change | undefined> {
  const columns = model.primaryKey;
  const keyFields = columns.map((column): Field => ({ column, path: [], type: columnOf(model, column).type }));
  const spell = (key: Row): string => JSON.stringify(keyFields.map(({ type }, at) => equalityKey(type, key[at] ?? '')));
  const request = { columns, keyFields, filter: [], identify: false, order: [] };
  const strategy = planLookup(model, request, inserts.length, true) as LookupStrategy;
  const taken = new Set<string>();
  const lookup = startLookup(model, request, strategy, requests, matcherFor(model, []), ({ rows }) => {
    for (const row of rows) taken.add(spell(row));
  });
  await lookup.fetch(inserts.map(({ key }) => key));
  return inserts.find(({ key }) => taken.has(spell(key)));
}
