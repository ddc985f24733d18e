// On a simulated clock.
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { DynamoClient } from '../../../connectors/dynamodb/client/client.js';
import { RateLimiter } from '../../../connectors/dynamodb/client/rate-limiter.js';
import { layoutOf } from '../../../connectors/dynamodb/model/layout.js';
import { credentials, region } from '../../../sandbox/dynamodb/dynalite.js';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const limiterAt = (limit: number) => Object.assign(new RateLimiter(), { limit });

/** Reads an endless table in 16 segments. */
function startScan(limiter: RateLimiter, unitsPerItem = 0.1) {
  const stop = new AbortController();
  const scan = { units: 0, requests: 0, stop };
  const segment = async () => {
    for (;;) {
      const permit = await limiter.acquire('page', Infinity, stop.signal);
      await new Promise((resolve) => setTimeout(resolve, 20));
      const items = Math.min(permit.items, Math.floor(128 / unitsPerItem));
      const units = Math.max(0.5, items * unitsPerItem);
      permit.settle({ billedItems: items, units });
      scan.units += units;
      scan.requests++;
    }
  };
  for (let n = 0; n < 16; n++) segment().catch(() => {});
  return scan;
}

test.each([
  [2.5, 0.1],
  [100, 0.1],
  [100, 40],
  [5000, 0.1],
])('two statements share %d units a second, with items of %d', async (limit, unitsPerItem) => {
  const limiter = limiterAt(limit);
  const [one, other] = [startScan(limiter, unitsPerItem), startScan(limiter, unitsPerItem)];
  await vi.advanceTimersByTimeAsync(100_000);
  expect((one.units + other.units) / (100 * limit)).toBeCloseTo(1, 1);
  expect(one.units / other.units).toBeCloseTo(1, 0.8);
});

test('limiters that share their state, as those of two threads do, share the limit and the throttling', async () => {
  const one = limiterAt(100);
  const other = Object.assign(limiterAt(100), { state: structuredClone(one.state) });
  const scans = [startScan(one), startScan(other)];
  await vi.advanceTimersByTimeAsync(100_000);
  expect((scans[0].units + scans[1].units) / (100 * 100)).toBeCloseTo(1, 1);
  expect(Math.min(scans[0].units, scans[1].units)).toBeGreaterThan(1000);
  one.slowDown();
  expect(other.rate).toBe(50);
});

test('a lookup waits for at most two pages of a scan', async () => {
  const limiter = limiterAt(100);
  const scan = startScan(limiter);
  await vi.advanceTimersByTimeAsync(10_000);
  const before = scan.requests;
  const passed = limiter.acquire('keys', 1, new AbortController().signal).then(() => scan.requests - before);
  await vi.advanceTimersByTimeAsync(10_000);
  expect(await passed).toBeLessThanOrEqual(2);
});

test('throttling halves the rate, also of a table without a limit, and the rate comes back', async () => {
  const limiters = [limiterAt(100), limiterAt(Infinity)];
  for (const limiter of [...limiters, ...limiters]) limiter.slowDown();
  expect(limiters.map(({ rate }) => rate)).toEqual([50, 1500]);
  await vi.advanceTimersByTimeAsync(60_000);
  expect(limiters[0]?.rate).toBe(100);
  expect(await limiters[1]?.acquire('keys', 100, new AbortController().signal)).toMatchObject({ items: 100 });
});

test('a statement that ends leaves nothing waiting', async () => {
  const scan = startScan(limiterAt(1));
  await vi.advanceTimersByTimeAsync(100);
  scan.stop.abort();
  await vi.advanceTimersByTimeAsync(20);
  expect(vi.getTimerCount()).toBe(0);
});

test('a global index has a limiter of its own, and a local one shares that of its table', () => {
  const provisioned = (ReadCapacityUnits: number) => ({ ProvisionedThroughput: { ReadCapacityUnits } });
  const layout = layoutOf('table', {
    ...provisioned(1000),
    GlobalSecondaryIndexes: [{ IndexName: 'global', ...provisioned(10) }],
    LocalSecondaryIndexes: [{ IndexName: 'local' }],
  });
  const client = new DynamoClient('dynamodb', { region, credentials, maxReadUnitsPerSecond: 300 });
  expect([client.limiterOf(layout, 'read').limit, client.limiterOf(layout, 'read', 'global').limit]).toEqual([300, 5]);
  expect(client.limiterOf(layout, 'read', 'local')).toBe(client.limiterOf(layout, 'read'));
});
