import { once } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { expect, test } from 'vitest';
import { addToCounter, holding, newCounter, readCounter } from '../../catalog/counters.js';

const never = new AbortController().signal;
const built = new URL('../../dist/catalog/counters.js', import.meta.url).href;

/** Runs the body of an async function on another thread, with `counters` for the module and `data` for the argument. */
function inThread(body, data) {
  const code = `const { workerData: data, parentPort } = require('node:worker_threads');
    parentPort.once('message', () => {});
    import('${built}').then(async (counters) => { ${body} }).then(() => parentPort.close());`;
  return new Worker(code, { eval: true, workerData: data });
}

test('no addition is lost between threads', async () => {
  const sum = newCounter(0.25);
  const body = 'parentPort.postMessage(0); for (let n = 0; n < 300_000; n++) counters.addToCounter(data, 0.5);';
  const worker = inThread(body, sum);
  await once(worker, 'message');
  for (let n = 0; n < 300_000; n++) addToCounter(sum, 0.5);
  await once(worker, 'exit');
  expect(readCounter(sum)).toBe(300_000.25);
});

test('a release on one thread lets a waiter on another in', async () => {
  const [held, entries] = [newCounter(), newCounter()];
  const body = `const waiting = counters.holding(data.held, 2, () => 3, new AbortController().signal, async () => counters.addToCounter(data.entries, 1));
    parentPort.postMessage(0);
    await waiting;`;
  let exit: Promise<unknown>;
  await holding(
    held,
    2,
    () => 3,
    never,
    async () => {
      const worker = inThread(body, { held, entries });
      exit = once(worker, 'exit');
      await once(worker, 'message');
      expect(readCounter(entries)).toBe(0);
    },
  );
  await exit;
  expect([held, entries].map(readCounter)).toEqual([0, 1]);
});

test('neither an aborted wait nor failed work keeps its amount', async () => {
  const held = newCounter();
  const stop = new AbortController();
  const failing = holding(
    held,
    1,
    () => 1,
    never,
    async () => {
      const waiting = holding(
        held,
        1,
        () => 1,
        stop.signal,
        async () => 'entered',
      );
      stop.abort(new Error('aborted'));
      await waiting;
    },
  );
  await expect(failing).rejects.toThrow('aborted');
  expect(readCounter(held)).toBe(0);
});

test('every waiter gets its turn, past those that have left, and never more than fit', async () => {
  const held = newCounter();
  const stop = new AbortController();
  let most = 0;
  const work = async () => {
    most = Math.max(most, readCounter(held));
    await setImmediate();
  };
  const turns = Array.from({ length: 12 }, (_, n) =>
    holding(held, 1 + (n % 3), () => 4, n % 4 === 3 ? stop.signal : never, work),
  );
  stop.abort();
  const outcomes = await Promise.allSettled(turns);
  expect(outcomes.filter(({ status }) => status === 'fulfilled')).toHaveLength(10);
  expect(most).toBe(4);
});
