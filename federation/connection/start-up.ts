import type { Identity } from '../activity.js';
import type { SessionState } from '../engine/session-state.js';
import { transactionModes } from '../postgres/setting-table.js';
import { checkSettingName, roleSettings, type SettingValues, watchedSettings } from '../settings.js';
import { uncancelled } from './deadline.js';
import { Lease } from './lease.js';
import type { Shared } from './shared.js';
import { newSession, serialized } from './state.js';

/** The state of a connection that has just logged in with these settings. */
export function startUpState({ user }: Identity, settings: ReadonlyMap<string, string>): SessionState {
  const given = Array.from(settings, ([name, value]) => [name.toLowerCase(), value] as const);
  for (const [name] of given) checkSettingName(name);
  return newSession(user.name, Object.fromEntries([...roleSettings(user.role), ...given]));
}

/** Has Postgres check the start-up settings, and print those that pgspan watches, unless it has for another connection. */
export async function startUpValues(shared: Shared, identity: Identity, session: SessionState): Promise<SettingValues> {
  const memo = shared.catalog.current.memo<SettingValues>('start-up settings');
  const known = memo.get(serialized(session));
  if (known) return known;
  const lease = new Lease(shared, identity, { state: { phase: 'idle', session }, random: [1n, 1n], propose() {} });
  lease.enter();
  const { error, settings } = await lease
    .visit({ steps: [], signal: uncancelled, settings: [...watchedSettings, ...transactionModes] })
    .finally(() => lease.leave());
  if (error) throw error;
  memo.set(serialized(session), settings);
  return settings;
}
