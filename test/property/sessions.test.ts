import { PGlite } from '@electric-sql/pglite';
import { serialize } from 'pg-protocol';
import { beforeAll, expect, test } from 'vitest';
import { z } from 'zod';
import { message, parseRows, splitMessages } from '../../federation/engine/wire.js';
import { Random, times } from '../../sandbox/random.js';
import { RawClient } from '../protocol/harness.js';
import { useServer } from '../server/rig.js';
import { as, usersOf } from '../server/users.js';
import { firstTurn, randomTurn, startUpSettings } from './sessions.js';

const firstSeed = z.coerce.number().int().default(1).parse(process.env.PGSPAN_TEST_SEED);
const seeds = z.coerce.number().int().positive().default(1).parse(process.env.PGSPAN_TEST_RUNS);
const sessionCount = 5;
const turnCount = 1500;

const users = ['ada', 'bob'];
const rig = useServer(
  (config) => ({
    ...config,
    server: { workers: 2 },
    ...usersOf(Object.fromEntries(users.map((user) => [user, { grants: ['dynamodb'] }]))),
  }),
  { dynamodb: { things: { key: { id: 'S' }, items: [{ id: 'a' }, { id: 'b' }] } } },
);

/** Where pgspan's defaults are not those of Postgres. */
const defaults = {
  TimeZone: 'UTC',
  work_mem: '16MB',
  search_path: 'public, dynamodb, opensearch',
  application_name: 'test',
};

let template: Blob;
beforeAll(async () => {
  const db = await PGlite.create({ initDbStartParams: ['--wal-segsize=1'] });
  await db.exec("CREATE SCHEMA dynamodb; CREATE TABLE dynamodb.things AS SELECT unnest('{a,b}'::text[]) id");
  template = await db.dumpDataDir('none');
  await db.close();
});

/** Rows, command tags, SQLSTATEs and the transaction's status. */
function summary(messages: { type: string; body: Buffer }[]): string[] {
  return messages.flatMap(({ type, body }) => {
    const text = Buffer.from(body).toString('latin1');
    // Postgres keeps a temporary schema that has become empty, and so misses the function rather than its schema.
    if (type === 'E') return /\0C(\w{5})/.exec(text)[1].replace('3F000', '42883');
    if (type === 'D') return JSON.stringify(parseRows(message(type, [body]))[0]);
    return 'CZ'.includes(type) ? text.replace('\0', '') : [];
  });
}

async function openSession(random: Random, place: number) {
  const user = users[place % users.length];
  const given = { application_name: 'test', ...startUpSettings(random) };
  const flags = (settings) => Object.entries(settings).flatMap(([name, value]) => ['-c', `${name}=${value}`]);
  const startParams = [...PGlite.defaultStartParams, ...flags({ ...defaults, ...given })];
  const plain = await PGlite.create({ loadDataDir: template, startParams });
  await plain.exec("RESET ALL; LOAD 'plpgsql'");
  const { stream } = (await rig.connect({ ...as(user), options: flags(given).join(' ') })).connection;
  const client = new RawClient(stream.removeAllListeners('data'));
  const ask = async (request: Buffer) => {
    const messages = [await client.send(request).next()];
    while (messages.at(-1).type !== 'Z') messages.push(await client.next());
    return summary(messages);
  };
  const askPlain = async (request: Buffer) => {
    const messages = splitMessages(await plain.execProtocolRaw(request));
    return summary(messages.map((bytes) => ({ type: bytes.toString('latin1', 0, 1), body: bytes.subarray(5) })));
  };
  return { user, plain, ask, askPlain, hasObjects: place < 2, status: 'I', history: [flags(given).join(' ')] };
}

test.each(times(seeds, (at) => firstSeed + at))(
  'sessions that share workers get what each would get alone from Postgres (seed %i)',
  async (seed) => {
    const random = new Random(seed);
    const sessions = [];
    for (let place = 0; place < sessionCount; place++) sessions.push(await openSession(random, place));
    for (let count = 0; count < turnCount; count++) {
      const session = sessions[count] ?? random.pick(sessions);
      const { text, messages } = sessions[count]
        ? firstTurn(random)
        : randomTurn(random, session.status, session.hasObjects);
      const expected = await session.askPlain(messages);
      session.history.push(`${text.slice(0, 200)} → ${expected.at(-2)} ${expected.at(-1)}`);
      expect(await session.ask(messages), session.history.slice(-12).join('\n')).toEqual(expected);
      session.status = expected.at(-1);
    }
    for (const { user, plain, ask } of sessions) {
      expect(await ask(serialize.query('ROLLBACK; SELECT session_user || current_user'))).toContain(
        `["${user}${user}"]`,
      );
      await plain.close();
    }
  },
);
