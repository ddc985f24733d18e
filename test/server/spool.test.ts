import { mkdtempSync, readdirSync, rmdirSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, onTestFinished, test } from 'vitest';
import { Spool } from '../../federation/fetch/spool.js';

const megabyte = 1024 * 1024;

function openSpool(onGrowth = () => {}) {
  const folder = mkdtempSync(join(tmpdir(), 'pgspan-spool-'));
  const spool = new Spool(folder, onGrowth);
  onTestFinished(() => {
    spool.clear();
    rmdirSync(folder);
  });
  return { spool, folder };
}

test('a large spool keeps none of its bytes in memory, and no file that could outlive it', async () => {
  const { spool, folder } = openSpool();
  const appended = [];
  for (let at = 0; at < 64; at++) {
    const bytes = Buffer.alloc(megabyte, at);
    spool.append(bytes);
    appended.push(new WeakRef(bytes));
  }
  await nextTurn();
  setFlagsFromString('--expose-gc');
  runInNewContext('gc')();
  expect(appended.filter((bytes) => bytes.deref()).length).toBeLessThanOrEqual(1);
  expect(readdirSync(folder)).toEqual([]);
  for (const at of [1, 4, 5, 63]) expect([...spool.read(at * megabyte - 1, 2)]).toEqual([at - 1, at]);
});

test.each([3, 6])('a spool that may not grow past %i MB can still give all that it claims', (most) => {
  const { spool } = openSpool(() => {
    if (spool.length >= most * megabyte) throw new Error('no more');
  });
  expect(() => {
    for (;;) spool.append(Buffer.alloc(3 * megabyte, 7));
  }).toThrow('no more');
  expect(spool.length).toBe(most * megabyte);
  expect([...spool.read(spool.length - 1, 2)]).toEqual([7]);
});
