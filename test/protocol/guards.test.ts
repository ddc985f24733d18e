import { serialize } from 'pg-protocol';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { LoginBrake } from '../../protocol/login-brake.js';
import { startScripted } from './harness.js';

describe('failed logins', () => {
  const ida = { address: '127.0.0.2', user: 'ida' };

  async function brakeAfter(failures) {
    const clock = vi.spyOn(performance, 'now').mockReturnValue(1000);
    onTestFinished(() => clock.mockRestore());
    const brake = new LoginBrake();
    const attempt = (claim, verify, isWaiting = () => true) => brake.attempt(claim, isWaiting, verify);
    for (let count = 0; count < failures; count++) await attempt(ida, () => undefined);
    return { attempt, clock };
  }

  test('hold up that address and name, and no other', async () => {
    const { attempt, clock } = await brakeAfter(3);
    const verify = vi.fn(() => 'proof');
    const held = attempt(ida, verify);
    expect(await attempt({ ...ida, address: '127.0.0.3' }, () => 'proof')).toBe('proof');
    expect(await attempt({ ...ida, user: 'max' }, () => 'proof')).toBe('proof');
    expect(verify).not.toHaveBeenCalled();
    clock.mockReturnValue(1250);
    expect(await held).toBe('proof');
  });

  test('many connections at once get one guess a pause', async () => {
    const { attempt, clock } = await brakeAfter(3);
    const verify = vi.fn(() => undefined);
    let looks = 0;
    const guesses = Array.from({ length: 20 }, () => attempt(ida, verify, () => looks++ < 20));
    clock.mockReturnValue(1250);
    await Promise.all(guesses);
    expect(verify).toHaveBeenCalledTimes(1);
  });

  test('lock nobody out', async () => {
    const server = await startScripted();
    for (const password of ['a', 'b', 'c']) await expect(server.pg({ password })).rejects.toThrow('failed');
    await server.pg();
    expect(server.sessions).toHaveLength(1);
  });
});

test('when too many are logging in, the oldest makes room, and those logged in stay', async () => {
  const server = await startScripted({ limits: { logins: 2 } });
  const settled = await server.pg();
  const [oldest, second] = [await server.raw(), await server.raw()];
  await server.pg();
  expect(await oldest.until()).toBe('closed');
  expect(await second.logIn()).toBe('R R S K Z:I');
  expect((await settled.query('here')).rows).toEqual([{ echo: 'here' }]);
});

describe('draining', () => {
  async function running(...messages) {
    const server = await startScripted();
    const client = (await server.loggedIn()).send(...messages);
    await vi.waitFor(() => expect(server.sessions[0].release).toBeDefined());
    return { server, client };
  }

  test.each([
    ['simple', [serialize.query('hang')], 'T D C Z:I'],
    [
      'extended',
      [serialize.parse({ text: 'hang' }), serialize.bind(), serialize.execute(), serialize.sync()],
      '1 2 D C Z:I',
    ],
  ])('dismisses the idle, takes nobody new, and lets a %s query finish', async (_, messages, answer) => {
    const { server, client } = await running(...messages, serialize.query('queued'));
    const idle = await server.loggedIn();
    const closed = server.close(60_000);
    expect(await idle.until()).toBe('E:57P01 closed');
    await expect(server.raw()).rejects.toMatchObject({ code: 'ECONNREFUSED' });
    server.sessions[0].release();
    expect([await client.until(), await client.until()]).toEqual([answer, 'E:57P01 closed']);
    await closed;
  });

  test('ends a statement that outlasts it', async () => {
    const { server, client } = await running(serialize.query('hang'));
    const answer = client.until();
    await server.close(20);
    expect(await answer).toBe('T E:57P01 closed');
  });
});
