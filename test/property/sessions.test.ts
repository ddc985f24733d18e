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
const turnCount = 200;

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

const flags = (settings) => Object.entries(settings).flatMap(([name, value]) => ['-c', `${name}=${value}`]);

/** Makes up a session while running it alone on a new Postgres, and so has the answer to each of its turns. */
async function rehearse(random: Random, place: number) {
  const given = { application_name: 'test', ...startUpSettings(random) };
  const startParams = [...PGlite.defaultStartParams, ...flags({ ...defaults, ...given })];
  const plain = await PGlite.create({ loadDataDir: template, startParams });
  await plain.exec("RESET ALL; LOAD 'plpgsql'");
  const turns = [];
  while (turns.length < turnCount) {
    const status = turns.at(-1)?.expected.at(-1);
    const turn = status ? randomTurn(random, status, place < 2) : firstTurn(random);
    const answer = splitMessages(await plain.execProtocolRaw(turn.messages));
    const expected = summary(
      answer.map((bytes) => ({ type: bytes.toString('latin1', 0, 1), body: bytes.subarray(5) })),
    );
    turns.push({ ...turn, expected });
  }
  await plain.close();
  const user = users[place % users.length];
  const text = 'ROLLBACK; SELECT session_user, current_user';
  turns.push({
    text,
    messages: serialize.query(text),
    expected: ['ROLLBACK', `["${user}","${user}"]`, 'SELECT 1', 'I'],
  });
  return { user, options: flags(given).join(' '), turns };
}

/** Each call of the result takes the session's next turn on pgspan, and resolves to whether any are left. */
async function replay({ user, options, turns }) {
  const { stream } = (await rig.connect({ ...as(user), options })).connection;
  const client = new RawClient(stream.removeAllListeners('data'));
  let done = 0;
  return async () => {
    const { messages, expected } = turns[done++];
    const answer = [await client.send(messages).next()];
    while (answer.at(-1).type !== 'Z') answer.push(await client.next());
    const recent = turns.slice(Math.max(0, done - 20), done).map((turn) => `${turn.text} → ${turn.expected.slice(-2)}`);
    expect(summary(answer), [options, ...recent].join('\n')).toEqual(expected);
    return done < turns.length;
  };
}

test.each(times(seeds, (at) => firstSeed + at))(
  'sessions that share workers get what each would get alone from Postgres (seed %i)',
  async (seed) => {
    const random = new Random(seed);
    const sessions = [];
    for (let place = 0; place < sessionCount; place++) sessions.push(await rehearse(random, place));

    // First in an order that the seed fixes, and then all at once, which brings in the second worker.
    const unfinished = await Promise.all(sessions.map(replay));
    while (unfinished.length > 0) {
      const place = random.integer(0, unfinished.length - 1);
      if (!(await unfinished[place]())) unfinished.splice(place, 1);
    }
    await Promise.all(
      sessions.map(async (session) => {
        const next = await replay(session);
        while (await next());
      }),
    );
  },
);
