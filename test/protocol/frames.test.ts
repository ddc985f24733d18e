import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { ProtocolError } from '../../protocol/errors.js';
import { FrameReader } from '../../protocol/frames.js';
import { decodeRequest, Frontend, requestSizeLimit } from '../../protocol/frontend.js';
import { frame } from './harness.js';

const settings = { seed: 1, numRuns: 1000 };
const limit = requestSizeLimit(2 ** 20);
const byte = fc.oneof(fc.constantFrom(0, 0, 1, 0x50, 0x53, 0xff), fc.nat(255));
const frames = fc.array(
  fc.record({
    type: fc.constantFrom(...Object.values(Frontend)),
    body: fc.array(byte, { maxLength: 24 }).map((bytes) => Buffer.from(bytes)),
  }),
);
const sizes = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });
const encode = (list) => Buffer.concat(list.map(({ type, body }) => frame(type, body)));

function readAll(bytes, chunkSizes) {
  const reader = new FrameReader();
  const found = [];
  for (let start = 0, turn = 0; start < bytes.length; turn++) {
    const end = start + chunkSizes[turn % chunkSizes.length];
    reader.push(bytes.subarray(start, end));
    for (let next = reader.next(limit); next; next = reader.next(limit)) found.push(next);
    start = end;
  }
  return found;
}

function unlessRefused(action) {
  try {
    return action();
  } catch (error) {
    expect(error).toBeInstanceOf(ProtocolError);
    return undefined;
  }
}

test('frames survive any split', () => {
  fc.assert(
    fc.property(frames, sizes, (list, chunkSizes) => {
      expect(readAll(encode(list), chunkSizes)).toEqual(list);
    }),
    settings,
  );
});

test('damaged input is decoded or refused with a SQLSTATE', () => {
  fc.assert(
    fc.property(frames, sizes, fc.array(fc.tuple(fc.nat(300), byte), { maxLength: 3 }), (list, chunkSizes, damage) => {
      const bytes = encode(list);
      for (const [position, value] of damage) bytes[position] = value;
      for (const found of unlessRefused(() => readAll(bytes, chunkSizes)) ?? []) {
        unlessRefused(() => decodeRequest(found));
      }
    }),
    settings,
  );
});

test('a finely split frame costs memory in proportion to its size', () => {
  const bytes = frame('Q', Buffer.alloc(100_000, 'x'));
  const allocate = vi.spyOn(Buffer, 'allocUnsafe');
  onTestFinished(() => allocate.mockRestore());
  expect(readAll(bytes, [1])[0].body).toHaveLength(100_000);
  expect(allocate.mock.calls.reduce((sum, [size]) => sum + size, 0)).toBeLessThan(4 * bytes.length);
});
