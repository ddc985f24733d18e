import { execFile } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Client } from 'pg';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { Cleanup } from '../../sandbox/cleanup.js';
import { builtCli, startPgspan } from '../../sandbox/pgspan.js';
import { times } from '../../sandbox/random.js';
import { failure, lines, value } from '../server/rig.js';
import { administer, type SecuredCluster, startSecuredCluster } from './secured-cluster.js';

const page = readFileSync(new URL('../../docs/opensearch-security.md', import.meta.url), 'utf8');
const [reading, writing] = ['read', 'write'].map((name) =>
  JSON.parse(new RegExp(`roles/pgspan_${name}\n([^\`]+)`).exec(page)[1]),
);
const permissionsOf = (role) => [...role.cluster_permissions, ...role.index_permissions[0].allowed_actions];

const password = 'Open-sesame-31';
const keyword = { type: 'keyword' };
const properties = {
  ssn: keyword,
  name: { type: 'text', fields: { keyword } },
  nick: { type: 'text', fields: { raw: keyword } },
  born: { type: 'date' },
  vip: { type: 'boolean' },
  age: { type: 'integer' },
  team: keyword,
  zip: { type: 'integer' },
  desk: { type: 'keyword', index: false },
  home: { properties: { town: keyword } },
  taste: { type: 'knn_vector', dimension: 2, method: { name: 'hnsw', engine: 'lucene' } },
};
const person = (n: number) => ({
  ssn: `ssn-${n}`,
  name: `Name ${n}`,
  nick: `nick${n % 40}`,
  born: `19${10 + (n % 80)}-03-1${n % 9}`,
  vip: n % 3 === 0,
  age: n % 50,
  zip: String(1000 + n),
  desk: `desk${n}`,
  team: n % 2 ? 'red' : 'blue',
  home: { town: `town${n % 7}` },
});

const cleanup = new Cleanup();
let cluster: SecuredCluster;
let client: Client;

const admin = (method: string, path: string, body?: object | string) => administer(cluster, method, path, body);
const stored = (id: string) => admin('GET', `/people_few/_source/${id}`);

async function makeIndex(name: string, documents: readonly object[]) {
  await admin('PUT', `/${name}`, { mappings: { properties }, settings: { knn: true, number_of_shards: 2 } });
  const bulk = documents.map((document, _id) => `{"index":{"_id":"${_id}"}}\n${JSON.stringify(document)}\n`);
  await admin('POST', `/${name}/_bulk?refresh=true`, bulk.join(''));
}

/** Gives the user the documented roles, with these rules for its indexes and without one permission. */
async function grant(user: string, rules = {}, { roles = [reading, writing], without = '' } = {}) {
  const granted = (actions) => actions.flat().filter((action) => action !== without);
  await admin('PUT', `/_plugins/_security/api/roles/${user}`, {
    cluster_permissions: granted(roles.map((role) => role.cluster_permissions)),
    index_permissions: [
      {
        ...reading.index_permissions[0],
        allowed_actions: granted(roles.map((role) => role.index_permissions[0].allowed_actions)),
        ...rules,
      },
    ],
  });
}

function schemaOf(username: string, settings = {}) {
  const ca_file = join(cluster.certificates, 'ca.pem');
  return { store: 'opensearch', url: cluster.url, ca_file, username, password, include: ['people*'], ...settings };
}

const masks = { masked_fields: ['ssn', 'name', 'nick', 'vip', 'home.town', 'born::/-\\d\\d-\\d\\d/::-01-01'] };
/** They alter a few of the last documents only. */
const rareMasks = {
  masked_fields: ['born::/^196/::199', ...['ssn', 'name', 'nick', 'zip', 'desk'].map((name) => `${name}::/39$/::7`)],
};
const rulesOf = {
  reader: {},
  writer: {},
  certified: {},
  changing: {},
  lacking: {},
  narrow: { index_patterns: ['people', 'people_few'] },
  indirect: { index_patterns: ['people_alias', 'visits'] },
  masked: masks,
  rarely_masked: rareMasks,
  hidden: { fls: ['~ssn', '~name.keyword', '~nick', '~home'] },
  chosen: { fls: ['name', 'home', 'age'] },
  limited: { dls: JSON.stringify({ term: { team: 'red' } }) },
  looked_up: { dls: JSON.stringify({ terms: { team: { index: 'secrets', id: '0', path: 'team' } } }) },
};

beforeAll(async () => {
  cluster = cleanup.use(await startSecuredCluster());
  await makeIndex('people', times(12_000, person));
  await makeIndex(
    'people_few',
    times(60, (n) => ({ ...person(n), taste: [n, 1] })),
  );
  await makeIndex('people_private', [person(1)]);
  await makeIndex('secrets', [person(1)]);
  await admin('PUT', '/people,people_private/_alias/people_both');
  await admin('PUT', '/people_private/_alias/people_alias');
  await admin('PUT', '/_index_template/visits', { index_patterns: ['visits'], data_stream: {} });
  const visits = times(3, (n) => `{"create":{"_id":"${n}"}}\n{"@timestamp":${n},"n":${n}}\n`);
  await admin('POST', '/visits/_bulk?refresh=true', visits.join(''));
  for (const [user, rules] of Object.entries(rulesOf)) {
    await grant(user, rules, user === 'reader' ? { roles: [reading] } : {});
    await admin('PUT', `/_plugins/_security/api/rolesmapping/${user}`, { users: [user] });
    if (user !== 'certified') await admin('PUT', `/_plugins/_security/api/internalusers/${user}`, { password });
  }
  const [cert_file, key_file] = ['pem', 'key'].map((ending) => join(cluster.certificates, `certified.${ending}`));
  const schemas = {
    ...Object.fromEntries(Object.keys(rulesOf).map((user) => [user, schemaOf(user)])),
    certified: schemaOf(undefined, { password: undefined, cert_file, key_file }),
    narrow: schemaOf('narrow', { include: ['people', 'people_few'] }),
    indirect: schemaOf('indirect', { include: ['people_alias', 'visits'] }),
    partly: schemaOf('narrow', { include: ['people', 'missing', 'secrets'] }),
    excluding: schemaOf('narrow', { exclude: ['people_private', 'people_both', 'people_alias'] }),
  };
  const server = { workers: 1, allow_writes: true };
  const pgspan = cleanup.use(await startPgspan({ version: 1, server, refresh_seconds: 0, schemas }));
  client = await pgspan.connect();
  cleanup.defer(() => client.end());
});
afterAll(() => cleanup.run());

/** The statement gives what Postgres gives on a whole copy of what the user is shown. */
async function expectRight(schema: string, sql: string) {
  await client.query(`SET search_path = ${schema}`);
  const answer = await lines(client, sql);
  await client.query('SET pgspan.pushdown = off');
  const expected = await lines(client, sql).finally(() => client.query('RESET pgspan.pushdown'));
  expect(answer, sql).toEqual(expected);
  return answer;
}

/** Each kind of statement that an index can answer, for one column. */
async function expectRightBy(schema: string, column: string) {
  const shown = await value(client, `SELECT quote_nullable(${column}) FROM ${schema}.people_few WHERE _id = '7'`);
  for (const sql of [
    `SELECT _id FROM people_few WHERE ${column} = ${shown} ORDER BY 1`,
    `SELECT count(*) FROM people_few WHERE ${column} >= ${shown}`,
    `SELECT count(*) FROM people_few WHERE ${column} <> ${shown}`,
    `SELECT count(*) FROM people_few WHERE ${column} IS NULL`,
    `SELECT count(${column}), count(DISTINCT ${column}) FROM people_few`,
    `SELECT ${column}, count(*) FROM people_few GROUP BY 1 ORDER BY 1`,
    `SELECT ${column} FROM people_few ORDER BY 1 DESC LIMIT 3`,
    `SELECT _id FROM people_few WHERE ${column} IN (SELECT ${column} FROM people_few WHERE _id = '7') ORDER BY 1`,
  ]) {
    await expectRight(schema, sql);
  }
}

async function doctor(schema: object) {
  const folder = mkdtempSync(join(tmpdir(), 'pgspan-doctor-'));
  const config = join(folder, 'pgspan.yaml');
  writeFileSync(config, stringify({ version: 1, server: { allow_writes: true }, schemas: { search: schema } }));
  return new Promise<{ passed: boolean; report: string }>((resolve) => {
    execFile(process.execPath, [builtCli, 'doctor', '--config', config], (error, report) => {
      rmSync(folder, { recursive: true });
      resolve({ passed: !error, report });
    });
  });
}

describe('the documented roles', () => {
  test.each([
    ["SELECT name FROM people WHERE _id = '7'", 'Name 7'],
    ["SELECT age FROM people WHERE ssn = 'ssn-7'", '7'],
    ['SELECT count(md5(ssn)) FROM people', '12000'],
    ['SELECT count(DISTINCT ssn) FROM people', '12000'],
    ['SELECT team, max(age) FROM people GROUP BY 1 ORDER BY 1', 'blue|48\nred|49'],
    ['SELECT ssn FROM people ORDER BY 1 DESC LIMIT 1', 'ssn-9999'],
    ['SELECT count(*) FROM people_few JOIN people USING (ssn)', '60'],
    ["SELECT count(md5(ssn)) FROM people_both WHERE team = 'red'", '6001'],
    ['SELECT name FROM people_alias', 'Name 1'],
    ["SELECT _id FROM people_few ORDER BY taste <-> '[7,1]' LIMIT 1", '7'],
    ["SELECT id FROM pgspan.search('reader.people_few', 'nick27')", '27'],
  ])('allow %s', async (sql, expected) => {
    await client.query('SET search_path = reader, public');
    expect(await value(client, sql)).toBe(expected);
  });

  test.each([
    ["_id = '7'", 2],
    ["ssn = 'ssn-7'", 3],
  ])('let a lookup by %s do with %i requests', async (condition, requests) => {
    const sql = `EXPLAIN ANALYZE SELECT age FROM reader.people WHERE ${condition}`;
    await client.query(sql);
    await client.query(sql);
    expect(await value(client, sql)).toContain(`${requests} requests`);
  });

  test('leave no point in time open', async () => {
    await expect.poll(() => admin('GET', '/_search/point_in_time/_all')).toMatchObject({ pits: [] });
  });

  test.each(['people_few', 'people_alias'])('allow each kind of write to %s', async (table) => {
    await client.query('SET search_path = writer');
    const tags = [];
    for (const sql of [
      `INSERT INTO ${table} (_id, age) VALUES ('new', 1)`,
      `UPDATE ${table} SET _extra = '{"fresh": 1}' WHERE _id = 'new'`,
      `INSERT INTO ${table} (_id, age) VALUES ('new', 2) ON CONFLICT (_id) DO UPDATE SET age = excluded.age`,
      'SET pgspan.atomic_writes = off',
      `INSERT INTO ${table} (_id, age) SELECT 'new' || n, 2 FROM generate_series(1, 9) n`,
      `DELETE FROM ${table} WHERE _id LIKE 'new%' AND age = 2`,
      'RESET pgspan.atomic_writes',
    ]) {
      tags.push((await client.query(sql)).rowCount);
    }
    expect(tags).toEqual([1, 1, 1, null, 9, 10, null]);
  });

  test('may name only an alias or a data stream', async () => {
    await client.query('SET search_path = indirect; SET pgspan.page_size = 1');
    await client.query("UPDATE visits SET n = 5 WHERE _id = '1'");
    await client.query("DELETE FROM visits WHERE _id = '2'");
    expect(await lines(client, 'SELECT n FROM visits WHERE n >= 0 ORDER BY n + 0')).toEqual(['0', '5']);
    await client.query("INSERT INTO people_alias (_id, age) VALUES ('new', 9)");
    expect(await lines(client, 'SELECT age FROM people_alias ORDER BY age + 0')).toEqual(['1', '9']);
    await client.query('RESET pgspan.page_size');
    expect((await client.query('DELETE FROM people_alias WHERE age = 9')).rowCount).toBe(1);
  });

  test('pass the doctor, who changes nothing', async () => {
    const writes = async () => (await admin('GET', '/people*/_stats/indexing'))._all.total.indexing;
    const { index_total, delete_total } = await writes();
    expect(await doctor(schemaOf('writer'))).toEqual({ passed: true, report: expect.not.stringContaining('denied') });
    expect(await writes()).toMatchObject({ index_total, delete_total });
  });

  const tried = [reading, writing].flatMap(permissionsOf).filter((permission) => !permission.endsWith('put'));
  test.each(tried)('need %s, and the doctor says where it goes', async (permission) => {
    await grant('lacking', {}, { without: permission });
    const { report } = await doctor(schemaOf('lacking', { include: ['people_few'] }));
    const isOfCluster = [reading, writing].some((role) => role.cluster_permissions.includes(permission));
    const name = permission.replace('*', '\\*');
    expect(report).toMatch(
      new RegExp(`Add .*${name}.* to the ${isOfCluster ? 'cluster_permissions' : 'allowed_actions'}`),
    );
  });

  test.each([
    ['indices:data/write/bulk', "INSERT INTO lacking.people_few (_id) VALUES ('x')", 'cluster_permissions'],
    ['indices:data/read/mget', "DELETE FROM lacking.people_few WHERE _id = '7'", 'cluster_permissions'],
    ['indices:data/write/update', "UPDATE lacking.people_few SET age = 99 WHERE _id = '7'", 'allowed_actions'],
    ['indices:data/read/point_in_time/create', 'SELECT ssn FROM lacking.people', 'allowed_actions'],
  ])('need %s, and the hint of a statement says so', async (permission, sql, place) => {
    await grant('lacking', {}, { without: permission });
    const { code, hint } = await failure(client, sql);
    expect([code, hint]).toEqual(['42501', expect.stringMatching(new RegExp(`${permission}.* to the ${place}`))]);
    expect(await stored('7')).toMatchObject(person(7));
  });
});

test.each(['index', 'update'])('a DELETE needs no permission to %s', async (action) => {
  await grant('lacking', {}, { without: `indices:data/write/${action}` });
  await admin('PUT', '/people_few/_doc/spare', {});
  expect((await client.query("DELETE FROM lacking.people_few WHERE _id = 'spare'")).rowCount).toBe(1);
});

test.each([
  ['no rules', {}],
  ['masks', masks],
  ['hidden fields', rulesOf.hidden],
  ['a document rule', rulesOf.limited],
])('a reader with %s sees an unrefreshed document in a consistent read', async (_, rules) => {
  await grant('changing', rules, { roles: [reading] });
  await admin('PUT', '/people_few/_settings', { refresh_interval: -1 });
  await admin('PUT', '/people_few/_doc/fresh', { team: 'red', age: 77 });
  await client.query('SET pgspan.consistent_read = on');
  try {
    expect(await value(client, "SELECT age FROM changing.people_few WHERE _id = 'fresh'")).toBe('77');
  } finally {
    await client.query('RESET pgspan.consistent_read');
    await admin('DELETE', '/people_few/_doc/fresh?refresh=true');
  }
});

test('a client certificate logs in', async () => {
  expect(await value(client, 'SELECT count(*) FROM certified.people_few')).toBe('60');
});

test.each([
  ['narrow', ['people', 'people_few']],
  ['partly', ['people']],
  ['excluding', ['people', 'people_few']],
])('a user with rights to some indexes gets those (%s)', async (schema, tables) => {
  const listing = 'SELECT table_name FROM information_schema.tables WHERE table_schema = $1 ORDER BY 1';
  expect(await lines(client, listing, [schema])).toEqual(tables);
  expect(await value(client, `SELECT count(*) FROM ${schema}.people`)).toBe('12000');
});

describe('reads under rules', () => {
  test('a masked field with more values than a page has them all', async () => {
    expect(await expectRight('masked', 'SELECT count(DISTINCT ssn) FROM people')).toEqual(['12000']);
    expect(await expectRight('masked', "SELECT count(*) FROM people WHERE ssn >= '0' AND ssn < 'g'")).toEqual([
      '12000',
    ]);
    await expectRight('masked', 'SELECT ssn FROM people ORDER BY 1 LIMIT 5');
  });

  test.each([
    ...['ssn', 'name', 'nick', 'born', 'vip', "(home->>'town')"].map((column) => ['masked', column]),
    ['hidden', 'name'],
    ['hidden', "(nick->>'raw')"],
    ['hidden', "(home->>'town')"],
    ['chosen', 'name'],
    ['limited', 'ssn'],
    ['limited', 'age'],
  ])('%s: statements by %s go by the values shown', expectRightBy);

  test.each([
    ["born >= '1990-01-01'", '10'],
    ['zip = 107', '1'],
    ["nick = 'nick7'", '3'],
    ["desk = 'desk7'", '2'],
    ["ssn = 'ssn-7'", '2'],
    ["name = 'Name 7'", '2'],
  ])('a mask that alters few values holds for %s', async (condition, count) => {
    expect(await value(client, `SELECT count(*) FROM rarely_masked.people_few WHERE ${condition}`)).toBe(count);
  });

  test.each([
    ['masked', 'age = 7', '240'],
    ['rarely_masked', "home->>'town' = 'town1' AND team = 'red' AND vip", '286'],
    ['limited', "born = '1911-03-11'", '17'],
    ['hidden', 'zip = 1007', '1'],
  ])('%s: other fields are still searched (%s)', async (user, condition, count) => {
    await client.query('SET pgspan.max_records = 300');
    const sql = `SELECT count(DISTINCT ${user === 'masked' ? 'ssn' : 'md5(desk)'}) FROM ${user}.people WHERE ${condition}`;
    expect(await value(client, sql).finally(() => client.query('RESET pgspan.max_records'))).toBe(count);
  });

  test('a document rule with a terms lookup, under which the plugin shows no mappings, is an error', async () => {
    const { message } = await failure(client, 'SELECT * FROM looked_up.people');
    expect(message).toContain('filter level DLS');
  });

  test('a document rule holds in a point in time and in aggregates', async () => {
    const sql = 'SELECT count(*), count(DISTINCT ssn), min(team) FROM people';
    expect(await expectRight('limited', sql)).toEqual(['6000|6000|red']);
    expect(await expectRight('limited', 'SELECT count(DISTINCT ssn) FROM people')).toEqual(['6000']);
  });

  test.each([
    ['ssn', masks],
    ['nick', masks],
    ['born', masks],
    ['born', rareMasks],
    ['vip', masks],
    ['name', { fls: ['~name.keyword'] }],
    ["(home->>'town')", { fls: ['~home'] }],
    ['team', rulesOf.limited],
  ])('a rule on %s holds from the next statement', async (column, rules) => {
    await grant('changing');
    await client.query('SELECT pgspan.refresh()');
    await expectRightBy('changing', column);
    await grant('changing', rules);
    await expectRightBy('changing', column);
  });

  test('a mask that overtakes a cursor fails it', async () => {
    await grant('changing');
    await client.query('SELECT pgspan.refresh()');
    await client.query("BEGIN; DECLARE c CURSOR FOR SELECT _id FROM changing.people WHERE ssn > 'a'; FETCH 1 FROM c");
    await grant('changing', masks);
    const outcome = await client.query('FETCH ALL FROM c').then(
      ({ rowCount }) => rowCount,
      ({ code }) => code,
    );
    await client.query('ROLLBACK');
    expect([11_999, '40001']).toContain(outcome);
  });
});

describe('writes under rules', () => {
  const rewrites = [
    "UPDATE people_few SET age = 50 WHERE _id = '7'",
    "INSERT INTO people_few (_id, age) VALUES ('7', 50) ON CONFLICT (_id) DO UPDATE SET age = excluded.age",
    "DELETE FROM people_few WHERE _id = '7'; INSERT INTO people_few (_id, age) VALUES ('7', 50)",
    'SET LOCAL pgspan.atomic_writes = off; UPDATE people_few SET age = 50',
  ];

  test.each(['masked', 'hidden', 'chosen', 'limited'])('%s: nothing is rewritten from a partial view', async (user) => {
    await client.query(`SET search_path = ${user}`);
    for (const sql of rewrites) {
      expect(await failure(client, sql)).toMatchObject({ code: '42501', message: expect.stringContaining('erase') });
    }
    expect(await stored('7')).toEqual({ ...person(7), taste: [7, 1] });
  });

  test.each(['masked', 'hidden', 'limited'])('%s: rows are inserted and deleted', async (user) => {
    await client.query(`INSERT INTO ${user}.people_few (_id, team) VALUES ('new', 'red')`);
    expect(await stored('new')).toEqual({ team: 'red' });
    expect((await client.query(`DELETE FROM ${user}.people_few WHERE _id = 'new'`)).rowCount).toBe(1);
  });

  test.each([
    ['is lifted', masks, {}, '40001'],
    ['begins', {}, masks, '42501'],
  ])('a mask that %s before the commit erases nothing', async (_, before, after, code) => {
    await grant('changing', before);
    await client.query("BEGIN; UPDATE changing.people_few SET age = 50 WHERE _id = '7'");
    await grant('changing', after);
    expect(await failure(client, 'COMMIT')).toMatchObject({ code });
    expect(await stored('7')).toEqual({ ...person(7), taste: [7, 1] });
  });
});
