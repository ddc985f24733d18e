import { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { serialize } from 'pg-protocol';
import { expect, onTestFinished, test, vi } from 'vitest';
import { frame, int32, startScripted } from './harness.js';

const { query, sync, flush } = serialize;
const extended = (text) => Buffer.concat([serialize.parse({ text }), serialize.bind(), serialize.execute()]);

/** Waits until a count has stopped changing. */
async function settled(count) {
  for (let before = -1; before !== count(); await sleep(100)) before = count();
  return count();
}

test('pg runs simple and parameterised statements', async () => {
  const server = await startScripted();
  const client = await server.pg();
  expect((await client.query('\uFEFFhé 😀 \uFFFD')).rows).toEqual([{ echo: '\uFEFFhé 😀 \uFFFD' }]);
  const large = 'é'.repeat(2_000_000);
  expect((await client.query('select $1', [large, null])).rows[0].echo === large).toBe(true);
  expect(server.sessions[0].binding.parameters[1]).toBeNull();
  expect(server.sessions[0].calls).toEqual(['query', 'parse', 'bind', 'describe portal', 'execute 0 true', 'sync']);
});

test('errors and notices keep their fields, and a NUL forges none', async () => {
  const client = await (await startScripted()).pg();
  const notices = [];
  client.on('notice', (notice) => notices.push(notice));
  await expect(client.query('error')).rejects.toMatchObject({
    severity: 'ERROR',
    code: '42703',
    message: 'no column\\u0000Hx',
    hint: 'Try _extra.',
    position: '8',
  });
  await client.query('notice');
  expect(notices).toMatchObject([{ severity: 'WARNING', code: '01000', message: 'careful' }]);
});

test('an error without a SQLSTATE is logged and becomes XX000', async () => {
  const server = await startScripted();
  const client = await server.pg();
  await expect(client.query('bug')).rejects.toMatchObject({ code: 'XX000', message: 'internal error' });
  expect(server.errors).toMatchObject([{ message: 'secret' }]);
  expect((await client.query('next')).rowCount).toBe(1);
});

test('after an error, skips to Sync but still sends the error', async () => {
  const server = await startScripted();
  const client = await server.loggedIn();
  expect(await client.send(extended('error'), extended('skipped'), flush()).until('E')).toBe('1 2 E:42703');
  expect(await client.send(query('skipped'), sync()).until()).toBe('Z:I');
  expect(await client.send(extended('next'), sync()).until()).toBe('1 2 D C Z:I');
  expect(server.sessions[0].calls.slice(0, 5)).toEqual(['parse', 'bind', 'execute 0 false', 'sync', 'parse']);
});

test('Flush sends what is held, without ending the transaction', async () => {
  const server = await startScripted();
  const client = await server.loggedIn();
  client.send(serialize.parse({ text: 'x', types: [-1] }), serialize.describe({ type: 'S' }), serialize.bind());
  client.send(serialize.execute({ rows: 7 }), serialize.close({ type: 'P', name: 'p' }), flush());
  expect(await client.until('3')).toBe('1 T 2 D C 3');
  expect(server.sessions[0].calls).toEqual([
    'parse',
    'describe statement',
    'bind',
    'execute 7 false',
    'close portal p',
  ]);
  expect(server.sessions[0].parsed.types).toEqual([2 ** 32 - 1]);
});

test.each([
  ['invalid UTF-8 in Query', [frame('Q', [0xc3, 0x28, 0])], '22021'],
  ['invalid UTF-8 in Parse', [frame('P', [0, 0xff, 0, 0, 0]), serialize.bind(), sync()], '22021'],
  ['text after the end of Query', [frame('Q', 'a\0b\0')], '08P01'],
  ['a parameter longer than its Bind', [frame('B', [0, 0, 0, 0, 0, 1], int32(99)), sync()], '08P01'],
  ['a Describe of neither kind', [frame('D', 'X\0'), sync()], '08P01'],
  ['FunctionCall', [frame('F', int32(1))], '0A000'],
])('%s fails the transaction and keeps the connection', async (_, messages, code) => {
  const server = await startScripted();
  const client = await server.loggedIn();
  expect(await client.send(query('begin')).until()).toBe('T D C Z:T');
  expect(await client.send(...messages).until()).toBe(`E:${code} Z:E`);
  expect(server.sessions[0].calls).toEqual(['query', 'fail', 'sync']);
});

test('ignores stray Copy messages', async () => {
  const client = await (await startScripted()).loggedIn();
  client.send(serialize.copyData(Buffer.from([0xff])), serialize.copyDone(), serialize.copyFail('no'), query('x'));
  expect(await client.until()).toBe('T D C Z:I');
});

test.each([
  ['Terminate', serialize.end(), 'closed'],
  ['a fatal error', query('fatal'), 'T E:58000 closed'],
  ['an unknown message', frame('?'), 'E:08P01 closed'],
  ['the header of an oversized Query', Buffer.concat([Buffer.from('Q'), int32(2 ** 26 + 1)]), 'E:54000 closed'],
  ['an oversized Execute', frame('E', Buffer.alloc(10_000)), 'E:54000 closed'],
])('%s ends the session', async (_, message, answer) => {
  const server = await startScripted();
  expect(await (await server.loggedIn()).send(message).until()).toBe(answer);
  expect(server.sessions[0].calls.at(-1)).toBe('end');
});

test.each(['hang', 'flood'])('a client that leaves during a %s has its session ended', async (sql) => {
  const server = await startScripted();
  const client = (await server.loggedIn()).send(query(sql), query('never run'));
  await vi.waitFor(() => expect(server.sessions[0].calls).toEqual(['query']));
  client.socket.destroy();
  await vi.waitFor(() => expect(server.sessions[0].calls).toEqual(['query', 'end']));
});

test('closing the server tells its clients', async () => {
  const server = await startScripted();
  const answer = (await server.loggedIn()).until();
  await server.close();
  expect(await answer).toBe('E:57P01 closed');
  expect(server.sessions[0].calls).toEqual(['end']);
});

test("a statement's messages leave in one write", async () => {
  const server = await startScripted();
  const client = await server.pg();
  const write = vi.spyOn(Socket.prototype, 'write');
  onTestFinished(() => write.mockRestore());
  await client.query('simple');
  await client.query('extended', ['x']);
  await client.query('error', ['x']).catch(() => client.query('simple'));
  expect(write.mock.contexts.filter((socket) => socket.localPort === server.port)).toHaveLength(4);
});

test('a client that does not read holds its statement up', async () => {
  const server = await startScripted();
  const client = (await server.loggedIn()).send(query('flood'));
  expect(await settled(() => server.sessions[0].floodedRows)).toBeLessThan(500);
  expect(await client.until()).toBe(`T ${'D '.repeat(1001)}C Z:I`);
});

test('a running statement holds up a client that keeps sending', async () => {
  const server = await startScripted();
  const client = (await server.loggedIn()).send(query('hang'));
  const megabyte = serialize.copyData(Buffer.alloc(2 ** 20));
  let sent = 0;
  const sending = (async () => {
    for (; sent < 64; sent++) await new Promise((resolve) => client.socket.write(megabyte, resolve));
  })();
  expect(await settled(() => sent)).toBeLessThan(32);
  server.sessions[0].cancel();
  await sending;
  expect(await client.until()).toBe('T E:57014 Z:I');
  expect(await client.send(query('x')).until()).toBe('T D C Z:I');
});
