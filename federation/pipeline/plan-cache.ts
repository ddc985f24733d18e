import { LRUCache } from 'lru-cache';
import { SqlError } from '../../catalog/errors.js';
import { type Call, callMessages, plainCall } from '../connection/call.js';
import type { Connection } from '../connection/connection.js';
import type { Step } from '../connection/visit.js';
import { queries } from '../engine/wire.js';
import { type PlanTemplate, planTemplate } from '../plan/plan-template.js';
import { type Plan, readLastingPlan } from '../postgres/plan/statement.js';
import { typeWithId } from '../postgres/plan/types.js';
import type { Snapshot } from '../schema/snapshot.js';
import { constantsApart } from '../sql/constants-apart.js';
import { spellingShape } from '../sql/known-spellings.js';
import type { Query } from '../sql/statements.js';
import { tokensOf } from '../sql/text.js';
import { respelled } from './analyser.js';

/** Spares a statement that has been sent before, by any connection and with any keys, the visit that binds it. */

/** A statement with the constants that it compares with as parameters. */
interface Shape {
  readonly key: string;
  readonly sql: string;
  readonly call: Call;
}

const longestText = 8192;
const longestPlan = 64 * 1024;
const movingTime = /(?<![a-z])(now|today|tomorrow|yesterday)(?![a-z])/i;

type Entry = PlanTemplate | 'seen' | 'unfit';

const caches = new WeakMap<Snapshot, LRUCache<string, Entry>>();

/** Postgres turns a string such as `'today'` or `'now()'` into a fixed time as it parses. */
function changesMeaning(sql: string): boolean {
  return tokensOf(sql).some(({ text }) => /['$]$/.test(text) && movingTime.test(text));
}

function parameterText({ parameters, parameterFormats, types }: Call, place: number): string | undefined {
  const value = parameters[place];
  if (!value) return undefined;
  const bytes = Buffer.from(value.buffer, value.byteOffset, value.length);
  const type = typeWithId(types[place] ?? 0).value?.type;
  if (parameterFormats[parameterFormats.length > 1 ? place : 0] !== 1 || type === 'text') return bytes.toString();
  if (type === 'bigint' && bytes.length === 8) return String(bytes.readBigInt64BE());
  const isShort = (type === 'smallint' && bytes.length === 2) || (type === 'integer' && bytes.length === 4);
  return isShort ? String(bytes.readIntBE(0, bytes.length)) : undefined;
}

/** The second time that a statement comes, the visit for its generic plan takes the place of the one that binds it. */
export async function cachedPlan(
  written: Query,
  call: Call | undefined,
  connection: Connection,
  signal: AbortSignal,
): Promise<{ query: Query; plan: Plan } | undefined> {
  if (!isCacheable(written, connection)) return undefined;
  const names = call ? undefined : spellingShape(written.text.sql, connection.lease.snapshot.spellings);
  const query = { ...written, text: respelled(written.text, [], connection, names) };
  const shape = shapeOf(query, call, connection);
  const cache = cacheOf(connection);
  let entry = cache.get(shape.key);
  if (entry === 'seen') {
    entry = await genericPlan(shape, connection, signal);
    cache.set(shape.key, entry);
  }
  const plan = typeof entry === 'function' && entry((place) => parameterText(shape.call, place));
  return plan ? { query, plan } : undefined;
}

/** For a statement that has been bound, and has passed the checks that a cached plan skips. */
export function admitToCache(query: Query, call: Call | undefined, connection: Connection): void {
  if (!isCacheable(query, connection)) return;
  const cache = cacheOf(connection);
  const { key } = shapeOf(query, call, connection);
  if (!cache.has(key)) cache.set(key, 'seen');
}

async function genericPlan({ sql, call }: Shape, connection: Connection, signal: AbortSignal): Promise<Entry> {
  if (changesMeaning(sql)) return 'unfit';
  const steps: Step[] = [
    { body: queries(['SET LOCAL plan_cache_mode = force_generic_plan']), unheard: true },
    { body: callMessages(sql, { ...call, portal: '', maxRows: 0 }), statement: { kind: 'capture', sql } },
  ];
  const { plan, error } = await connection.lease.visit({ steps, signal, rollsBack: 'always' });
  signal.throwIfAborted();
  // Class 22 is about this call's values, and says nothing of the statement.
  if (error instanceof SqlError && error.code.startsWith('22')) return 'seen';
  return (plan && plan.length <= longestPlan && planTemplate(readLastingPlan(plan))) || 'unfit';
}

function cacheOf({ lease: { snapshot } }: Connection): LRUCache<string, Entry> {
  const cache = caches.get(snapshot) ?? new LRUCache({ max: 256 });
  caches.set(snapshot, cache);
  return cache;
}

function isCacheable({ intent, text }: Query, { transaction }: Connection): boolean {
  // Keys are read from the parameters as UTF-8.
  if (transaction.settings.encoding) return false;
  return transaction.namespaceKey !== undefined && intent === 'read' && text.sql.length <= longestText;
}

function shapeOf({ text: { sql } }: Query, given: Call | undefined, { transaction }: Connection): Shape {
  const call = given ?? plainCall;
  const apart = constantsApart(sql);
  const key = `${transaction.namespaceKey}\0\0${apart?.shape ?? `${call.types}\0${sql}`}`;
  if (!apart) return { key, sql, call };
  return { key, sql: apart.sql, call: { ...plainCall, parameters: apart.constants.map((text) => Buffer.from(text)) } };
}
