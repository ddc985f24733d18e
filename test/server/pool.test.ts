import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { owner } from '../../catalog/access.js';
import { DedicatedWorkers } from '../../federation/engine/dedicated-workers.js';
import { Pool } from '../../federation/engine/pool.js';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** The pool's rules with a clock that the test moves, and workers that run nothing. */
function newPool({ workers = 1, hasRoom = true } = {}) {
  const newEngine = () => ({ alive: true, isReusable: true, hasGrown: false, stop: async () => {} });
  const host = { workers, dedicated: new DedicatedWorkers(1), hasRoomForWorker: () => hasRoom, newestPool: undefined };
  const pool = new Pool(newEngine(), async () => newEngine(), host);
  host.newestPool = pool;
  const acquire = (use, signal = new AbortController().signal) => pool.acquire({ role: owner.role, use, signal });
  async function start(use, progress = undefined) {
    const acquired = acquire(use);
    await vi.advanceTimersByTimeAsync(100);
    const engine = await acquired;
    return Object.assign(engine, { running: { stalledMs: 0, isRepeatable: true, evict: vi.fn(), ...progress } });
  }
  return { pool, host, acquire, start };
}

test('a pool is stuck while a short statement has waited for seconds and none has been served', async () => {
  const { pool, acquire, start } = newPool({ hasRoom: false });
  const only = await start('long');
  const [first] = [acquire('short'), acquire('short')];
  await vi.advanceTimersByTimeAsync(4000);
  expect(pool.load.obstacle).toBeUndefined();
  await vi.advanceTimersByTimeAsync(2000);
  expect(pool.load.obstacle).toBe('statements are waiting for a worker');
  pool.release(only);
  await first;
  expect(pool.load).toMatchObject({ waitsMs: [6000], obstacle: undefined });
});

test('a pause of the main thread does not make a lookup long', async () => {
  const { acquire, start } = newPool();
  await start('long');
  const { running } = await start('short');
  void acquire('short');
  vi.setSystemTime(Date.now() + 2000);
  await vi.advanceTimersToNextTimerAsync();
  expect(running.evict).not.toHaveBeenCalled();
  await vi.advanceTimersToNextTimerAsync();
  expect(running.evict).toHaveBeenCalledOnce();
});

test('a large result does not keep the last warm worker from a waiting lookup', async () => {
  const { pool, acquire, start } = newPool({ workers: 8 });
  const only = await start('short');
  expect(pool.mayStream(only)).toBe(true);
  void acquire('short');
  expect(pool.mayStream(only)).toBe(false);
});

test('one waiter fails one sleeper, and another sleeper fails none', async () => {
  const { acquire, start } = newPool({ workers: 3 });
  await start('dedicated');
  const asleep = { waitsFor: 'sleep', stalledMs: 5000 };
  const sleepers = [await start('sleep', asleep), await start('sleep', asleep), await start('sleep', asleep)];
  const evicted = () => sleepers.filter(({ running }) => running.evict.mock.calls.length > 0);
  void acquire('sleep');
  await vi.advanceTimersByTimeAsync(2000);
  expect(evicted()).toHaveLength(0);
  void acquire('long');
  await vi.advanceTimersByTimeAsync(100);
  expect(evicted()).toHaveLength(1);
});

test('the right to a dedicated worker comes back when its waiter leaves, its worker ends or its pool closes', async () => {
  const { pool, host, acquire, start } = newPool();
  const leaving = new AbortController();
  const waiting = acquire('dedicated', leaving.signal);
  leaving.abort(new Error('canceled'));
  await expect(waiting).rejects.toThrow('canceled');
  pool.retire(await start('dedicated'));
  await start('dedicated');
  await pool.close();
  expect(host.dedicated.count).toBe(0);
});

test('a pool of an older catalog keeps no idle worker', async () => {
  const { pool, host, start } = newPool();
  await start('dedicated');
  host.newestPool = undefined;
  await vi.advanceTimersByTimeAsync(90_000);
  expect(pool.load).toMatchObject({ leased: 1, idle: 0 });
});
