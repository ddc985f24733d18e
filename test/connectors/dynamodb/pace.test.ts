// On a simulated clock.
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Client } from '../../../connectors/dynamodb/client.js';
import { layoutOf } from '../../../connectors/dynamodb/model/layout.js';
import { Pace } from '../../../connectors/dynamodb/pace.js';
import { credentials, region } from '../../../sandbox/dynamodb/dynalite.js';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const paceAt = (limit: number) => Object.assign(new Pace(), { limit });

/** Reads an endless table in 16 segments. */
function startScan(pace: Pace, unitsPerItem = 0.1) {
  const stop = new AbortController();
  const scan = { units: 0, requests: 0, stop };
  const segment = async () => {
    for (;;) {
      const permit = await pace.permit('page', Infinity, stop.signal);
      await new Promise((resolve) => setTimeout(resolve, 20));
      const items = Math.min(permit.items, Math.floor(128 / unitsPerItem));
      const units = Math.max(0.5, items * unitsPerItem);
      permit.settle({ items, units });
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
  const pace = paceAt(limit);
  const [one, other] = [startScan(pace, unitsPerItem), startScan(pace, unitsPerItem)];
  await vi.advanceTimersByTimeAsync(100_000);
  expect((one.units + other.units) / (100 * limit)).toBeCloseTo(1, 1);
  expect(one.units / other.units).toBeCloseTo(1, 0.8);
});

test('a lookup waits for at most two pages of a scan', async () => {
  const pace = paceAt(100);
  const scan = startScan(pace);
  await vi.advanceTimersByTimeAsync(10_000);
  const before = scan.requests;
  const passed = pace.permit('keys', 1, new AbortController().signal).then(() => scan.requests - before);
  await vi.advanceTimersByTimeAsync(10_000);
  expect(await passed).toBeLessThanOrEqual(2);
});

test('throttling halves the rate, also of a table without a limit, and the rate comes back', async () => {
  const paces = [paceAt(100), paceAt(Infinity)];
  for (const pace of [...paces, ...paces]) pace.slowDown();
  expect(paces.map(({ rate }) => rate)).toEqual([50, 1500]);
  await vi.advanceTimersByTimeAsync(60_000);
  expect(paces[0]?.rate).toBe(100);
  expect(await paces[1]?.permit('keys', 100, new AbortController().signal)).toMatchObject({ items: 100 });
});

test('a statement that ends leaves nothing waiting', async () => {
  const scan = startScan(paceAt(1));
  await vi.advanceTimersByTimeAsync(100);
  scan.stop.abort();
  await vi.advanceTimersByTimeAsync(20);
  expect(vi.getTimerCount()).toBe(0);
});

test('a global index has a pace of its own, and a local one shares that of its table', () => {
  const provisioned = (ReadCapacityUnits: number) => ({ ProvisionedThroughput: { ReadCapacityUnits } });
  const layout = layoutOf('table', {
    ...provisioned(1000),
    GlobalSecondaryIndexes: [{ IndexName: 'global', ...provisioned(10) }],
    LocalSecondaryIndexes: [{ IndexName: 'local' }],
  });
  const client = new Client('dynamodb', { region, credentials, maxReadUnitsPerSecond: 300 });
  expect([client.paceOf(layout).limit, client.paceOf(layout, 'global').limit]).toEqual([300, 5]);
  expect(client.paceOf(layout, 'local')).toBe(client.paceOf(layout));
});
