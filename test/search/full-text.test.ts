import { LosslessNumber } from 'lossless-json';
import { describe, expect, test } from 'vitest';
import { times } from '../../sandbox/random.js';
import { faults } from '../../sandbox/reference/faults.js';
import { failure, lines, useServer, value } from '../server/rig.js';
import { as, usersOf } from '../server/users.js';
import { cost, direct, fetchAll, json, noticesOf, plainSearch, searches, teaDocuments } from './support.js';

const teas = teaDocuments(400);
const teaFields = { body: 'text', n: 'integer', shelf: 'keyword' };
const withoutVectors = teas.map(({ v: _, ...rest }) => rest);
const twin = { fields: { body: 'text' }, documents: times(30, () => ({ body: 'tea' })) };

const fixture = {
  dynamodb: { stock: { key: { sku: 'S' }, items: teas.map(({ _id, n }) => ({ sku: _id, left: n % 7 })) } },
  opensearch: {
    teas: { fields: teaFields, settings: { number_of_shards: 3 }, documents: withoutVectors },
    // Its result window makes for several pages.
    narrow: { fields: teaFields, settings: { number_of_shards: 3, max_result_window: 50 }, documents: withoutVectors },
    changing: { fields: { body: 'text' }, documents: times(6000, (at) => ({ body: at % 3 ? 'tea' : 'tea cup' })) },
    racing: { fields: teaFields, documents: withoutVectors.slice(0, 60) },
    top: { indexes: [{ fields: teaFields, documents: withoutVectors }], filter: { term: { shelf: 'top' } } },
    twins: { indexes: [twin, twin] },
    // More routings than a search can leave out by name.
    scattered: {
      fields: { body: 'text' },
      settings: { number_of_shards: 2 },
      documents: times(90, (at) => ({ _routing: `r${at}`, body: 'tea' })),
    },
    routed: {
      fields: { body: 'text' },
      settings: { number_of_shards: 2 },
      documents: ['a', 'e'].flatMap((_routing) => times(20, (at) => ({ _id: `r${at}`, _routing, body: 'tea' }))),
    },
    recent: {
      fields: { at: 'date' },
      settings: { max_result_window: 10 },
      documents: times(80, (at) => ({ at: Date.now() + (at % 2 ? -1 : 1) * 3_600_000 - at })),
    },
    notes: {
      fields: { title: 'text', body: 'text', code: 'keyword', big: 'long', at: 'date' },
      documents: [
        { _id: 'boots', title: 'Red boots', body: '<i>warm</i> boots', big: new LosslessNumber('9007199254740993') },
        { _id: 'shoes', title: 'Red shoes', body: 'not boots', big: new LosslessNumber('9007199254740992') },
        { _id: 'coded', code: 'A-1*', at: '2020-01-01' },
        { _id: 'broken', title: 'half \0' },
      ],
    },
  },
};

const rig = useServer(
  (config) => ({
    ...config,
    ...usersOf({
      partial: { grants: [{ table: 'opensearch.teas', columns: ['_id', 'body'] }] },
      shelved: { grants: ['opensearch.top'] },
      careful: { grants: ['opensearch'], scans: false, limits: { max_records: 100 } },
    }),
  }),
  fixture,
);

const tea = { match: { body: 'tea' } };
const search = (table, query) => `pgspan.search('opensearch.${table}', ${json(query)})`;

describe('results', () => {
  test('are those of a plain search, from one request', async () => {
    const client = await rig.connect();
    const expected = await plainSearch(rig, 'teas', tea);
    expect(await lines(client, `SELECT id, score FROM ${search('teas', tea)} ORDER BY rank`)).toEqual(expected);
    expect(cost(rig)).toEqual({ operations: ['search'], records: expected.length });
    expect(searches(rig)[0].body).toContain('"_source":false');
  });

  test('have a rank, the document and highlights', async () => {
    const client = await rig.connect();
    const sql = `SELECT id, rank, doc, highlights, routing FROM pgspan.search('opensearch.notes', 'warm', highlight => '{*}')`;
    expect(await value(client, sql)).toBe(
      'boots|1|{"big": 9007199254740993, "body": "<i>warm</i> boots", "title": "Red boots"}|{"body": ["&lt;i&gt;<em>warm</em>&lt;&#x2F;i&gt; boots"]}|',
    );
    const options = `highlight => '{title}', highlight_options => '{"pre_tags": ["["], "post_tags": ["]"]}'`;
    expect(await value(client, `SELECT highlights FROM pgspan.search('opensearch.notes', 'shoes', ${options})`)).toBe(
      '{"title": ["Red [shoes]"]}',
    );
  });

  test('keep the big numbers of a query', async () => {
    const sql = `SELECT id FROM pgspan.search('opensearch.notes', '{"term": {"big": 9007199254740993}}'::jsonb)`;
    expect(await lines(await rig.connect(), sql)).toEqual(['boots']);
  });

  test.each(['rank', 'score DESC', 'score DESC, rank'])('stop at a LIMIT by %s', async (order) => {
    const found = await lines(
      await rig.connect(),
      `SELECT score FROM ${search('teas', tea)} ORDER BY ${order} LIMIT 5 OFFSET 2`,
    );
    expect(found).toEqual((await plainSearch(rig, 'teas', tea, 7)).slice(2).map((line) => line.split('|')[1]));
    expect(cost(rig)).toEqual({ operations: ['search'], records: 7 });
  });

  test('need no point in time for a LIMIT that takes several searches', async () => {
    const client = await rig.connect();
    const select = `SELECT id, rank, score FROM ${search('teas', tea)} WHERE id LIKE '%1' ORDER BY score DESC, id`;
    const page = await lines(client, `${select} LIMIT 4`);
    expect(new Set(cost(rig).operations)).toEqual(new Set(['search']));
    expect(cost(rig).operations.length).toBeGreaterThan(1);
    expect(page).toEqual((await lines(client, select)).slice(0, 4));
  });

  test('join to DynamoDB by key', async () => {
    const sql = `SELECT sku FROM ${search('teas', tea)} s JOIN dynamodb.stock ON sku = s.id ORDER BY rank LIMIT 5`;
    const expected = (await plainSearch(rig, 'teas', tea, 5)).map((line) => line.split('|')[0]);
    expect(await lines(await rig.connect(), sql)).toEqual(expected);
    expect(rig.reads().records).toBeLessThanOrEqual(20);
    expect(Object.keys(rig.dynamodb.counts().operations)).toEqual(['BatchGetItem']);
  });

  test('come for each row of a lateral join, and not for NULL', async () => {
    const sql = `SELECT word, s.id FROM (VALUES ('shoes'), ('warm'), (NULL)) w (word)
      LEFT JOIN LATERAL (SELECT id FROM pgspan.search('opensearch.notes', word) ORDER BY rank LIMIT 1) s ON true ORDER BY 1`;
    expect(await lines(await rig.connect(), sql)).toEqual(['shoes|shoes', 'warm|boots', 'NULL|NULL']);
    expect(cost(rig)).toEqual({ operations: ['search', 'search'], records: 2 });
  });

  test('stay with their rows of a lateral join from one FETCH to the next', async () => {
    const client = await rig.connect();
    const sql = `SELECT word, id FROM unnest('{mint,cup,leaf}'::text[]) word,
      LATERAL (SELECT id FROM pgspan.search('opensearch.teas', word) ORDER BY rank LIMIT 2) s`;
    const whole = await lines(client, sql);
    await client.query(`BEGIN; DECLARE c CURSOR FOR ${sql}`);
    expect(whole).toHaveLength(6);
    expect(await fetchAll(client, 1)).toEqual(whole);
  });

  test('show in EXPLAIN, which sends nothing', async () => {
    const plan = await value(await rig.connect(), `EXPLAIN SELECT id FROM ${search('teas', tea)} LIMIT 3`);
    expect(plan).toContain('Full-text search of opensearch.teas');
    expect(cost(rig).operations).toEqual([]);
  });
});

describe('plain words', () => {
  test.each([
    ['red -boots', ['boots', 'shoes']],
    ['shoes AND warm', ['boots', 'shoes']],
    ['title:"warm', ['boots']],
    ['boo*', []],
    ['*', []],
    ['A-1*', ['coded']],
    ['2020-01-01', []],
    ['2020-01-02||-1d', []],
    ['"}}, {"match_all": {', []],
    ['', []],
  ])('%s is no syntax', async (words, expected) => {
    const sql = `SELECT id FROM pgspan.search('opensearch.notes', $1) ORDER BY id`;
    expect(await lines(await rig.connect(), sql, [words])).toEqual(expected);
  });

  test('go to the named fields, with their boosts', async () => {
    const client = await rig.connect();
    const best = (fields) =>
      lines(client, `SELECT id FROM pgspan.search('opensearch.notes', 'boots shoes', '${fields}') LIMIT 1`);
    expect(
      await lines(client, `SELECT id FROM pgspan.search('opensearch.notes', 'warm', fields => '{title}')`),
    ).toEqual([]);
    expect(await best('{title,body^100}')).toEqual(['shoes']);
    expect(searches(rig).at(-1).body).toContain('"fields":["title","body^100"]');
  });

  test('get a notice if they look like a query that lacks its cast', async () => {
    const notices = await noticesOf(
      await rig.connect(),
      `SELECT FROM pgspan.search('opensearch.notes', '{"match_all": {}}')`,
    );
    expect(notices).toEqual([expect.stringContaining('::jsonb')]);
  });
});

describe('paging', () => {
  test('goes past the result window without losing or repeating ties', async () => {
    const found = await lines(await rig.connect(), `SELECT id, score FROM ${search('narrow', tea)} ORDER BY rank`);
    expect(found).toEqual(await plainSearch(rig, 'teas', tea));
    expect(cost(rig).records).toBe(found.length);
    expect([...rig.opensearch.openPits]).toEqual([]);
    const preferences = searches(rig)
      .slice(0, 2)
      .map(({ path, body }) => /preference\W+(\w+)/.exec(path + body)[1]);
    expect(preferences[0]).toBe(preferences[1]);
  });

  test.each([
    ['twins', 'index', 60],
    ['routed', 'routing', 40],
    ['scattered', 'routing', 90],
  ])('tells apart the repeated ids of %s, in pages of any size', async (table, part, count) => {
    const client = await rig.connect();
    const sql = `SELECT id, ${part} FROM ${search(table, tea)} s JOIN opensearch.${table} t ON t._id = id AND t._${part} = ${part} ORDER BY rank`;
    const whole = await lines(client, sql);
    expect([whole.length, new Set(whole).size]).toEqual([count, count]);
    for (const size of [1, 35]) {
      await client.query(`SET pgspan.page_size = ${size}`);
      expect(await lines(client, sql)).toEqual(whole);
      expect(await lines(client, `${sql} LIMIT 100`)).toEqual(whole);
    }
  });

  test("keeps an alias's filter on every page", async () => {
    const client = await rig.connect(as('shelved'));
    await client.query('SET pgspan.page_size = 7');
    expect(await lines(client, `SELECT id, score FROM ${search('top', tea)} ORDER BY rank`)).toEqual(
      await plainSearch(rig, 'top', tea),
    );
  });

  test.each([
    { function_score: { random_score: {} } },
    { function_score: { functions: [{ exp: { at: { scale: '1h' } } }] } },
    { distance_feature: { field: 'at', origin: 'now-1m', pivot: '1h' } },
    {
      bool: {
        must: { function_score: { gauss: { at: { origin: 'now', scale: '1h' } } } },
        filter: { range: { at: { gte: 'now-1d/d' } } },
      },
    },
  ])('holds where scores would move: %j', async (query) => {
    expect(
      await value(await rig.connect(), `SELECT count(*), count(DISTINCT id) FROM ${search('recent', query)}`),
    ).toBe('80|80');
  });

  test('holds for a cursor while the index changes', async () => {
    const client = await rig.connect();
    const expected = await plainSearch(rig, 'changing', tea);
    await client.query(`BEGIN; DECLARE c CURSOR FOR SELECT id, score, doc FROM ${search('changing', tea)}`);
    const first = await lines(client, 'FETCH 10 FROM c');
    await direct('POST', `${rig.stores.prefix}changing/_delete_by_query?refresh=true`, {
      query: { match: { body: 'cup' } },
    });
    const all = [...first, ...(await fetchAll(client, 2000))];
    expect(all.map((line) => line.split('|')).map(([id, score]) => `${id}|${Number(score)}`)).toEqual(expected);
    await client.query('COMMIT');
  });

  test('puts in its place a document that arrives before the point in time', async () => {
    const client = await rig.connect();
    await client.query('SET pgspan.page_size = 5');
    rig.opensearch.intercept = async ({ operation }) => {
      if (operation === 'open_pit')
        await direct('PUT', `${rig.stores.prefix}racing/_doc/new?refresh=true`, { body: 'tea tea tea tea tea tea' });
    };
    const found = (await lines(client, `SELECT id, score FROM ${search('racing', tea)} ORDER BY rank`)).map((line) =>
      line.split('|'),
    );
    expect(found.map(([id]) => id).sort()).toEqual(
      (await plainSearch(rig, 'racing', tea)).map((line) => line.split('|')[0]).sort(),
    );
    expect(found).toEqual(found.toSorted((left, right) => right[1] - left[1]));
  });

  test.each(['failedShard', 'unassignedShard', 'timedOut'])('fails on %s', async (fault) => {
    rig.opensearch.intercept = faults[fault];
    const error = await failure(await rig.connect(), `SELECT id FROM ${search('teas', tea)}`);
    expect([error.code, error.message]).toEqual(['58000', expect.stringContaining('partial result')]);
  });
});

describe('access', () => {
  test.each([
    ['partial', `SELECT id FROM ${search('teas', tea)}`],
    ['partial', `EXPLAIN SELECT id FROM pgspan.search('opensearch.teas', 'tea')`],
    ['partial', `SELECT id FROM pgspan.hybrid_search('opensearch.teas', '["tea"]')`],
    ['shelved', `SELECT id FROM ${search('teas', tea)}`],
    ['shelved', `SELECT id FROM (VALUES ('tea'), ('cup')) w (word), pgspan.search('opensearch.teas', word)`],
  ])('%s is denied %s', async (user, sql) => {
    expect((await failure(await rig.connect(as(user)), sql)).code).toBe('42501');
    expect(rig.reads().requests).toBe(0);
  });

  const lookup = { terms: { shelf: { index: 'teas', id: 'd1', path: 'shelf' } } };
  test.each([
    lookup,
    { bool: { mustNot: [{ constant_score: { filter: lookup } }] } },
    { function_score: { functions: [{ filter: lookup, weight: 2 }] } },
    { script_score: { query: { dis_max: { queries: [lookup] } }, script: '1' } },
    { knn: { v: { vector: [1, 1], k: 1, filter: lookup } } },
    { more_like_this: { like: ['tea', { _id: 'd1' }] } },
    { more_like_this: { like: 'tea', unlike: { _index: 'teas', doc: {} } } },
    { percolate: { field: 'q', index: 'teas', id: 'd1' } },
    { geo_shape: { place: { indexed_shape: { id: 'd1' } } } },
    { has_parent: { parent_type: 'p', query: tea } },
  ])('%j is not sent', async (query) => {
    const client = await rig.connect(as('shelved'));
    for (const call of [
      search('top', query),
      `pgspan.hybrid_search('opensearch.top', ${json([tea, query])})`,
      `pgspan.hybrid_search('opensearch.top', '["tea"]', filter => ${json(query)})`,
    ]) {
      const error = await failure(client, `SELECT id FROM ${call}`);
      expect([error.code, error.message]).toEqual(['42501', expect.stringContaining('outside opensearch.top')]);
    }
    expect(rig.reads().requests).toBe(0);
  });

  test('more_like_this may name a document of a whole index', async () => {
    const query = {
      more_like_this: { fields: ['title'], like: [{ _id: 'boots' }], min_term_freq: 1, min_doc_freq: 1 },
    };
    expect(await lines(await rig.connect(), `SELECT id FROM ${search('notes', query)}`)).toEqual(['shoes']);
  });

  test('budgets hold', async () => {
    const client = await rig.connect(as('careful'));
    expect((await failure(client, `SELECT count(*) FROM ${search('teas', { match_all: {} })}`)).message).toContain(
      'may not scan',
    );
    expect((await failure(client, `SELECT count(*) FROM ${search('teas', tea)}`)).code).toBe('53400');
    expect(cost(rig).records).toBeLessThanOrEqual(120);
    expect(await lines(client, `SELECT id FROM ${search('teas', tea)} LIMIT 50`)).toHaveLength(50);
  });

  test('a lateral call that stops early is held to the same rule on scans', async () => {
    const client = await rig.connect(as('careful'));
    const sql = "SELECT id FROM unnest($1::jsonb[]) query, pgspan.search('opensearch.teas', query) WHERE rank <= 3";
    expect(await lines(client, sql, [[tea]])).toHaveLength(3);
    expect((await failure(client, sql, [[{ match_all: {} }]])).message).toContain('may not scan');
  });
});

const deep = times(51, () => 0).reduce((query) => ({ bool: { must: query } }), tea);

test.each([
  [`'dynamodb.stock', 'tea'`, '22023', 'has no full-text search'],
  [`'pg_class', 'tea'`, '22023', 'not a table of a store'],
  [`'opensearch.notes', 'tea', fields => '{at}'`, '22023', 'no text or keyword field "at"'],
  [`'opensearch.notes', 'tea', fields => '{}'`, '22023', 'fields must be'],
  [`'opensearch.notes', 'tea', highlight => '{titel}'`, '22023', 'no text or keyword field "titel"'],
  [`'opensearch.notes', 'tea', highlight_options => '{}'`, '22023', 'no fields to apply to'],
  [
    `'opensearch.notes', 'tea', highlight => '{*}', highlight_options => '{"highlight_query": {}}'`,
    '22023',
    'no objects',
  ],
  [`'opensearch.notes', repeat('a', 4000001)`, '54000', 'longer than'],
  [`'opensearch.notes', repeat('a b ', 1000)`, '54000', 'too large'],
  [`'opensearch.notes', 'half'`, '22021', '"broken"'],
  [`'opensearch.notes', ${json(tea)}, '{title}'`, '22023', 'only for plain words'],
  [`'opensearch.notes', '[]'::jsonb`, '22023', 'not a JSON object'],
  [`'opensearch.notes', '{}'::jsonb`, '22023', 'one member'],
  [`'opensearch.notes', ${json({ query: tea, size: 3 })}`, '22023', 'one member'],
  [`'opensearch.notes', ${json({ query: tea })}`, '22023', 'kind "query"'],
  [`'opensearch.notes', ${json({ wrapper: { query: btoa('{"match_all":{}}') } })}`, '22023', 'kind "wrapper"'],
  [`'opensearch.notes', '{"__proto__": {}}'::jsonb`, '22023', 'kind "__proto__"'],
  [`'opensearch.notes', ${json({ nested: { path: 'p', query: tea, inner_hits: {} } })}`, '22023', 'inner_hits'],
  [`'opensearch.notes', ${json(deep)}`, '54001', 'levels deep'],
  [`'opensearch.notes', ${json({ term: { big: 'many' } })}`, '22023', 'OpenSearch refused the query'],
  [`'opensearch.notes', ${json({ match: { title: { quer: 'a' } } })}`, '22023', 'does not support [quer]'],
  [`'opensearch.notes', ${json(tea)}, pipeline => 'p'`, '22023', 'only for a "hybrid" query'],
  [`'opensearch.notes', ${json({ hybrid: { queries: [tea] } })}, pipeline => '_none'`, '22023', 'cannot be turned off'],
  [`'opensearch.notes', ${json({ hybrid: { queries: [tea], pagination_depth: 0 } })}`, '22023', 'pagination_depth'],
  [`'opensearch.notes', ${json({ bool: { must: { hybrid: { queries: [tea] } } } })}`, '22023', 'cannot be part'],
])('bad arguments %#: %s', async (args, code, words) => {
  const error = await failure(await rig.connect(), `SELECT * FROM pgspan.search(${args})`);
  expect([error.code, error.message, error.hint]).toEqual([code, expect.stringContaining(words), expect.any(String)]);
});
