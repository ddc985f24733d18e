import fc from 'fast-check';
import { serialize } from 'pg-protocol';
import { expect, onTestFinished, test, vi } from 'vitest';
import { ProtocolError } from '../../protocol/errors.js';
import { FrameReader } from '../../protocol/frames.js';
import { decodeRequest, Frontend, requestSizeLimit } from '../../protocol/frontend.js';
import { readOpening } from '../../protocol/startup.js';
import { frame, sslRequest, startup } from '../protocol/harness.js';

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

test('any bytes in any chunks give frames or a refusal, and no more is held than one frame may have', () => {
  const most = 64;
  const stream = fc.array(fc.oneof(byte, fc.constant(0), fc.nat(70)), { maxLength: 400, size: 'max' });
  fc.assert(
    fc.property(stream, sizes, (list, [size]) => {
      const reader = new FrameReader();
      let taken = 0;
      unlessRefused(() => {
        for (let start = 0; start < list.length; start += size) {
          reader.push(Buffer.from(list.slice(start, start + size)));
          for (let next = reader.next(() => most); next; next = reader.next(() => most)) taken += 5 + next.body.length;
          expect(reader.buffered).toBeLessThanOrEqual(most);
          expect(taken + reader.buffered).toBe(Math.min(start + size, list.length));
        }
      });
    }),
    settings,
  );
});

test("what node-postgres's serializer writes is decoded to what it was given", () => {
  const text = fc.string({ unit: 'binary' }).map((given) => given.replaceAll('\0', ''));
  const name = fc.string({ unit: 'grapheme-ascii' });
  const target = fc.constantFrom('statement', 'portal');
  const sent = fc.oneof(
    text.map((sql) => [serialize.query(sql), { kind: 'query', sql }]),
    fc
      .tuple(name, text, fc.array(fc.nat()))
      .map(([statement, sql, types]) => [
        serialize.parse({ name: statement, text: sql, types }),
        { kind: 'parse', statement, sql, types },
      ]),
    fc.tuple(text, text, fc.array(fc.option(fc.uint8Array()))).map(([portal, statement, parameters]) => [
      serialize.bind({ portal, statement, values: parameters.map((value) => value && Buffer.from(value)) }),
      {
        kind: 'bind',
        binding: { portal, statement, parameters, parameterFormats: parameters.map((value) => (value ? 1 : 0)) },
      },
    ]),
    fc
      .tuple(text, fc.nat())
      .map(([portal, maxRows]) => [serialize.execute({ portal, rows: maxRows }), { kind: 'execute', portal, maxRows }]),
    fc
      .tuple(fc.constantFrom('describe', 'close'), target, text)
      .map(([kind, target, name]) => [
        serialize[kind]({ type: target[0].toUpperCase(), name }),
        { kind, target, name },
      ]),
  );
  fc.assert(
    fc.property(fc.array(sent), sizes, (pairs, chunkSizes) => {
      const found = readAll(Buffer.concat(pairs.map(([bytes]) => bytes)), chunkSizes);
      expect(found.map((each) => decodeRequest(each))).toMatchObject(pairs.map(([, request]) => request));
    }),
    { ...settings, numRuns: 300 },
  );
});

test('a damaged start-up packet is read or refused with a SQLSTATE', async () => {
  const options = fc.string({ unit: fc.constantFrom('-c', '--', ' ', '\\', '=', 'a', 'é') });
  const damages = fc.array(fc.tuple(fc.nat(60), byte), { maxLength: 3 });
  await fc.assert(
    fc.asyncProperty(options, damages, async (given, damage) => {
      const bytes = Buffer.concat([sslRequest, startup({ options: given })]);
      for (const [position, value] of damage) bytes[position] = value;
      const reader = new FrameReader();
      reader.push(bytes);
      const wire = { readUntyped: async (most) => reader.nextUntyped(most), send() {}, flush() {} };
      const opening = await readOpening(wire, undefined).catch((error) => error);
      if (opening instanceof Error) expect(opening).toBeInstanceOf(ProtocolError);
      else expect(['startup', 'cancel', undefined]).toContain(opening?.kind);
    }),
    settings,
  );
});
