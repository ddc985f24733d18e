import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { times } from '../../sandbox/random.js';
import { searchIn } from '../../sandbox/traffic.js';
import { failure, lines, useServer, value } from '../server/rig.js';
import { as, usersOf } from '../server/users.js';
import {
  cost,
  direct,
  fetchAll,
  json,
  knnField,
  noticesOf,
  plainSearch,
  searches,
  teaDocuments,
  vocabulary,
} from './support.js';

const teas = teaDocuments(300);
const fields = { body: 'text', n: 'integer', shelf: 'keyword', v: knnField };
const twin = { fields: { body: 'text' }, documents: [{ _id: 'd1', body: 'tea' }] };

const fixture = {
  dynamodb: {
    leaves: {
      key: { sku: 'S' },
      vectorIndexes: { near: { attribute: 'v', dimensions: 2, distance: 'EUCLIDEAN', filters: { shelf: 'S' } } },
      items: teas.map(({ _id, v, shelf, n }) => ({ sku: _id, v, shelf, odd: n % 2 === 1 })),
    },
    chunks: {
      key: { doc: 'S', part: 'N' },
      vectorIndexes: { near: { attribute: 'v', dimensions: 2 } },
      items: [
        { doc: 'd1', part: 1, v: [0, 1] },
        { doc: 'd1', part: 2, v: [1, 0] },
        { doc: 'd2', part: 1, v: [-1, 0] },
        { doc: 'gone', part: 1, v: [1, 1] },
        { doc: 'd3', part: 1 },
      ],
    },
  },
  opensearch: {
    four: {
      fields: { body: 'text', v: knnField },
      settings: { knn: true },
      documents: [
        { _id: 'a', body: 'tea tea tea tea', v: [4, 0] },
        { _id: 'b', body: 'tea tea tea cup', v: [2, 0] },
        { _id: 'c', body: 'tea tea cup cup', v: [3, 0] },
        { _id: 'd', body: 'tea cup cup cup', v: [1, 0] },
      ],
    },
    // Nine in ten documents are on one of its three shards.
    teas: {
      fields,
      settings: { knn: true, number_of_shards: 3 },
      documents: teas.map((document, at) => (at % 10 ? { ...document, _routing: 'crowd' } : document)),
    },
    changing: { fields: { body: 'text' }, documents: times(3000, (at) => ({ body: at % 3 ? 'tea' : 'tea cup' })) },
    top: { indexes: [{ fields, settings: { knn: true }, documents: teas }], filter: { term: { shelf: 'top' } } },
    twins: { indexes: [twin, { ...twin, settings: { max_result_window: 200 } }] },
  },
};

const rig = useServer(
  (config) => ({
    ...config,
    ...usersOf({
      searcher: { grants: ['opensearch', { table: 'dynamodb.leaves', columns: ['sku'] }] },
      thrifty: { grants: ['*'], limits: { max_records: 100 } },
      careful: { grants: ['*'], scans: false },
    }),
  }),
  fixture,
);

const tea = { match: { body: 'tea' } };
const knn = (vector = [0, 0]) => ({ knn: { v: { vector } } });
const hybrid = (table, queries, options = '') =>
  `pgspan.hybrid_search('opensearch.${table}', ${json(queries)}${options && `, ${options}`})`;

/** The candidates of one sub-query as `id|score`, in no order. */
async function candidates(client, call, place) {
  return (await lines(client, `SELECT id, scores[${place}] FROM ${call} WHERE scores[${place}] IS NOT NULL`)).sort();
}

describe('pages', () => {
  test('of one row neither repeat nor skip', async () => {
    const client = await rig.connect();
    const call = hybrid('four', [tea, knn()], `combination => 'rrf'`);
    const pages = [];
    for (const offset of [0, 1, 2, 3])
      pages.push(await value(client, `SELECT id FROM ${call} ORDER BY score DESC, id LIMIT 1 OFFSET ${offset}`));
    expect(pages).toEqual(['b', 'a', 'd', 'c']);
    expect(new Set(searches(rig).map(({ body }) => body)).size).toBe(1);
  });

  test('by OFFSET, by rank and by cursor add up to the whole list', async () => {
    const client = await rig.connect();
    const subQuery = fc.oneof(
      fc.constantFrom(...vocabulary),
      fc.constant({ term: { shelf: 'top' } }),
      fc.array(fc.integer({ min: 0, max: 100 }), { minLength: 2, maxLength: 2 }).map(knn),
    );
    const options = fc.constantFrom(
      `normalization => 'min_max'`,
      `normalization => 'z_score'`,
      `normalization => 'l2', combination => 'harmonic_mean'`,
      `combination => 'geometric_mean', filter => '{"range": {"n": {"lt": 150}}}'`,
      `combination => 'rrf', rank_constant => 1`,
    );
    const property = fc.asyncProperty(
      fc.array(subQuery, { minLength: 1, maxLength: 3 }),
      options,
      fc.integer({ min: 1, max: 25 }),
      fc.integer({ min: 3, max: 12 }),
      async (queries, option, depth, size) => {
        const select = `SELECT rank, id, score, scores FROM ${hybrid('teas', queries, `${option}, pagination_depth => ${depth}`)}`;
        const whole = await lines(client, `${select} ORDER BY score DESC, id`);
        expect(whole.map((line) => Number.parseInt(line, 10))).toEqual(times(whole.length, (at) => at + 1));
        expect(whole.length).toBeGreaterThanOrEqual(depth);
        for (const page of [
          (at) => `ORDER BY rank LIMIT ${size} OFFSET ${at}`,
          (at) => `WHERE rank > ${at} ORDER BY rank LIMIT ${size}`,
        ]) {
          const rows = [];
          for (let at = 0; at <= whole.length; at += size) rows.push(...(await lines(client, `${select} ${page(at)}`)));
          expect(rows).toEqual(whole);
        }
        await client.query(`BEGIN; DECLARE c CURSOR FOR ${select}`);
        expect(await fetchAll(client, size).finally(() => client.query('COMMIT'))).toEqual(whole);
      },
    );
    await fc.assert(property, { seed: Number(process.env.PGSPAN_TEST_SEED ?? 1), numRuns: 20 });
  });

  test('of a cursor hold while the index changes', async () => {
    const client = await rig.connect();
    const select = `SELECT rank, id, score, scores FROM ${hybrid('changing', ['tea', 'cup'], 'pagination_depth => 3000')}`;
    const whole = await lines(client, select);
    await client.query(`BEGIN; DECLARE c CURSOR FOR ${select}`);
    const first = await lines(client, 'FETCH 10 FROM c');
    await direct('POST', `${rig.stores.prefix}changing/_delete_by_query?refresh=true`, {
      query: { match: { body: 'cup' } },
    });
    expect([...first, ...(await fetchAll(client, 1000))]).toEqual(whole);
    expect(cost(rig).operations).toEqual(['msearch', 'msearch']);
  });

  test('fetch only their own rows of a joined table', async () => {
    const call = hybrid('teas', [tea, knn()], `weights => '{0.7,0.3}', pagination_depth => 100`);
    const sql = `SELECT p.body, h.score FROM ${call} h JOIN opensearch.teas p ON p._id = h.id ORDER BY h.rank LIMIT 10 OFFSET 20`;
    expect(await lines(await rig.connect(), sql)).toHaveLength(10);
    expect(cost(rig).operations).toEqual(['msearch', 'search']);
    expect(cost(rig).records).toBeLessThanOrEqual(200 + 40);
  });

  test.each([
    [3, 'ORDER BY rank LIMIT 2 OFFSET 2', true],
    [3, 'ORDER BY rank LIMIT 2 OFFSET 50', true],
    [3, 'ORDER BY score DESC, id LIMIT 2 OFFSET 50', true],
    [3, 'WHERE rank > 3 ORDER BY rank LIMIT 1', true],
    [3, 'WHERE rank BETWEEN 3 AND 4', true],
    [3, 'JOIN opensearch.four ON _id = id ORDER BY rank LIMIT 2 OFFSET 2', true],
    [3, 'JOIN opensearch.four ON _id = id ORDER BY rank LIMIT 2 OFFSET 1', false],
    [3, 'ORDER BY rank LIMIT 1 OFFSET 2', false],
    [3, 'WHERE rank BETWEEN 2 AND 3', false],
    [3, 'ORDER BY rank', false],
    [4, 'ORDER BY rank LIMIT 2 OFFSET 50', false],
  ])('at depth %d, %s: the notice is %s', async (depth, rest, isGiven) => {
    const client = await rig.connect();
    for (const query of [tea, knn()]) {
      const notices = await noticesOf(
        client,
        `SELECT id FROM ${hybrid('four', [query], `pagination_depth => ${depth}`)} ${rest}`,
      );
      expect(notices).toEqual(isGiven ? [expect.stringContaining('Raise pagination_depth')] : []);
    }
  });
});

describe('sub-queries', () => {
  test('go in one multi-search, and the depth counts over the whole index', async () => {
    const client = await rig.connect();
    const call = hybrid('teas', [tea, knn()], 'pagination_depth => 40');
    expect(await candidates(client, call, 1)).toEqual((await plainSearch(rig, 'teas', tea, 40)).sort());
    expect(cost(rig)).toEqual({ operations: ['msearch'], records: 80 });
    expect(searches(rig)[0].body.match(/"preference":"\w+"/g)).toHaveLength(2);
    const nearest = { knn: { v: { vector: [0, 0], k: 300 } } };
    expect(await candidates(client, call, 2)).toEqual((await plainSearch(rig, 'teas', nearest, 40)).sort());
  });

  test('all take the shared filter, which leaves their scores alone', async () => {
    const client = await rig.connect();
    const isTop = (line) => teas[Number.parseInt(line.slice(1), 10)].shelf === 'top';
    const own = { knn: { v: { vector: '[0,0]', filter: { range: { n: { gte: 0 } } } } } };
    const call = hybrid('teas', [tea, knn(), own], `pagination_depth => 15, filter => '{"term": {"shelf": "top"}}'`);
    const nearest = { knn: { v: { vector: [0, 0], k: 300 } } };
    for (const [at, query] of [tea, nearest, nearest].entries()) {
      expect(await candidates(client, call, at + 1)).toEqual(
        (await plainSearch(rig, 'teas', query)).filter(isTop).slice(0, 15).sort(),
      );
    }
  });

  test("keep an alias's filter, and documents with one id apart", async () => {
    const client = await rig.connect();
    expect(await candidates(client, hybrid('top', [tea]), 1)).toEqual((await plainSearch(rig, 'top', tea)).sort());
    expect(
      await lines(
        client,
        `SELECT id, right(index, 1), score FROM ${hybrid('twins', [tea, 'tea', 'cup'], `weights => '{0.25,0.25,0.5}'`)}`,
      ),
    ).toEqual(['d1|0|0.5', 'd1|1|0.5']);
  });

  test("find as many neighbours as the depth behind an alias's filter", async () => {
    const found = await candidates(await rig.connect(), hybrid('top', [tea, knn()], 'pagination_depth => 20'), 2);
    expect(found).toEqual((await plainSearch(rig, 'top', { knn: { v: { vector: [0, 0], k: 300 } } }, 20)).sort());
    expect(cost(rig).operations).toEqual(['msearch', 'search']);
  });

  test('give the same lists under a tight budget, and overshoot it by little', async () => {
    const [owner, thrifty] = [await rig.connect(), await rig.connect(as('thrifty'))];
    const select = (depth) =>
      `SELECT * FROM ${hybrid('teas', ['tea', knn()], `pagination_depth => ${depth}`)} ORDER BY rank`;
    expect((await failure(thrifty, select(1000))).code).toBe('53400');
    expect(cost(rig).records).toBeLessThan(200);
    expect(await lines(thrifty, select(45))).toEqual(await lines(owner, select(45)));
  });

  function alterSecond(change, times = Infinity) {
    let left = times;
    rig.opensearch.intercept = async ({ operation }, forward) => {
      if (operation !== 'msearch' || left-- <= 0) return undefined;
      const [first, second, witness] = JSON.parse((await forward()).body).responses;
      return { body: { responses: [first, change(second), witness] } };
    };
  }

  test.each([{ timed_out: true }, { _shards: { total: 2, successful: 1, failed: 0 } }])('fail on %j', async (fault) => {
    alterSecond((reply) => ({ ...reply, ...fault }));
    const error = await failure(await rig.connect(), `SELECT id FROM ${hybrid('four', [tea, knn()])}`);
    expect([error.code, error.message]).toEqual(['58000', expect.stringContaining('partial result')]);
  });

  test('are sent again if one meets an overload', async () => {
    alterSecond(() => ({ status: 429, error: { type: 'rejected_execution_exception' } }), 1);
    expect(
      await lines(await rig.connect(), `SELECT id FROM ${hybrid('four', [tea, knn()], `combination => 'rrf'`)}`),
    ).toEqual([...'badc']);
    expect(cost(rig).operations).toEqual(['msearch', 'msearch']);
  });
});

describe('a DynamoDB sub-query', () => {
  const nearest = (more = {}) => ({ nearest: { table: 'dynamodb.leaves', column: 'v', vector: [0, 0], ...more } });
  const byDistance = teas.toSorted((left, right) => Math.hypot(...left.v) - Math.hypot(...right.v));
  /** Without the check of the table, which goes alongside. */
  const operations = () =>
    [...new Set(rig.dynamodb.log.map(({ operation }) => operation))].filter((name) => name !== 'DescribeTable');
  const top = `filter => '{"term": {"shelf": "top"}}'`;
  const isTop = ({ shelf }) => shelf === 'top';

  test('ranks as the same vectors do in OpenSearch', async () => {
    const client = await rig.connect();
    const select = (query) =>
      lines(
        client,
        `SELECT id, round(score::numeric, 4) FROM ${hybrid('teas', [tea, query], 'pagination_depth => 20')}`,
      );
    const expected = await select(knn());
    await rig.resetRelays();
    expect(await select(nearest())).toEqual(expected);
    expect(rig.dynamodb.counts().operations.SearchVectors).toMatchObject({ requests: 1, records: 21 });
    expect(cost(rig).operations.sort()).toEqual(['search', 'search']);
  });

  test.each([
    [{}, 'pagination_depth => 100', byDistance.slice(0, 100), ['SearchVectors']],
    [{}, 'pagination_depth => 101', byDistance.slice(0, 101), ['Scan']],
    [{ k: 30 }, 'pagination_depth => 500', byDistance.slice(0, 30), ['SearchVectors']],
    [{ vector: '[0,0]' }, `pagination_depth => 10, ${top}`, byDistance.filter(isTop).slice(0, 10), ['SearchVectors']],
    [{}, `pagination_depth => 60, ${top}`, byDistance.filter(isTop).slice(0, 60), ['SearchVectors', 'Scan']],
    [{ k: 100 }, `pagination_depth => 60, ${top}`, byDistance.slice(0, 100).filter(isTop), ['SearchVectors']],
    [
      { where: { shelf: 'top' } },
      `pagination_depth => 60, ${top}`,
      byDistance.filter(isTop).slice(0, 60),
      ['SearchVectors'],
    ],
    [
      { where: { odd: [true] } },
      'pagination_depth => 20',
      byDistance.filter(({ n }) => n % 2).slice(0, 20),
      ['SearchVectors'],
    ],
  ])('%j with %s is never short', async (more, options, expected, sent) => {
    const found = await lines(
      await rig.connect(),
      `SELECT id FROM ${hybrid('teas', [nearest(more)], `${options}, combination => 'rrf'`)} ORDER BY rank`,
    );
    expect(found).toEqual(expected.map(({ _id }) => _id));
    expect(operations()).toEqual(sent);
  });

  test("keeps to an alias's documents", async () => {
    const found = await lines(
      await rig.connect(),
      `SELECT id FROM ${hybrid('top', [nearest()], `combination => 'rrf'`)} ORDER BY rank`,
    );
    expect(found).toEqual(
      byDistance
        .slice(0, 100)
        .filter(isTop)
        .map(({ _id }) => _id),
    );
  });

  test.each([
    [undefined, ['d1|{1}', 'd2|{0}']],
    ['inner_product', ['d1|{2}', 'd2|{0.5}']],
    ['l2', ['d1|{1}', 'd2|{0.2}']],
  ])('gives a document the score of its nearest item, by %s', async (distance, expected) => {
    const client = await rig.connect();
    const sql = `SELECT id, scores FROM ${hybrid('teas', [nearest({ table: 'dynamodb.chunks', id: 'doc', vector: [1, 0], distance })])}`;
    expect(await lines(client, sql)).toEqual(expected);
    expect(await noticesOf(client, sql)).toEqual([
      expect.stringContaining('1 of the 4 nearest items have no document'),
    ]);
  });

  test.each([
    [{}, true],
    [{ k: 5 }, false],
  ])('%j: the notice past the end is %s', async (more, isGiven) => {
    const notices = await noticesOf(
      await rig.connect(),
      `SELECT id FROM ${hybrid('teas', [nearest(more)], 'pagination_depth => 5')} LIMIT 10`,
    );
    expect(notices).toHaveLength(Number(isGiven));
  });

  test('shows in EXPLAIN as approximate or exact', async () => {
    const client = await rig.connect();
    const plan = (depth) =>
      value(client, `EXPLAIN SELECT id FROM ${hybrid('teas', [tea, nearest()], `pagination_depth => ${depth}`)}`);
    expect(await plan(100)).toMatch(/Hybrid search to depth 100 of opensearch.teas.*approximate/);
    expect(await plan(101)).toMatch(/Scan.*exact, as its index gives at most 100/);
    expect(rig.reads().requests).toBe(0);
  });

  test('needs its own grant, and the right to scan for an exact search', async () => {
    const sql = `SELECT id FROM ${hybrid('teas', [nearest()], 'pagination_depth => 101')}`;
    expect((await failure(await rig.connect(as('searcher')), sql)).message).toBe(
      'permission denied to search dynamodb.leaves',
    );
    const error = await failure(await rig.connect(as('careful')), sql);
    expect([error.code, error.hint]).toEqual(['53400', expect.stringContaining('"k"')]);
    expect(operations()).toEqual([]);
  });

  test.each([
    [{ table: 'leaves' }, '42P01', 'no store table'],
    [{ column: 'w' }, '42703', 'no column "w"'],
    [{ column: 'shelf' }, '22023', 'not a vector'],
    [{ vector: [1, 2, 3] }, '22023', '3 dimensions'],
    [{ vector: [1, null] }, '22023', 'nearest.vector.1'],
    [{ vector: [1, 1e39] }, '22023', 'Too large'],
    [{ distance: 'cosine' }, '22023', 'vector of zeros'],
    [{ distance: 'l1' }, '22023', 'nearest.distance'],
    [{ k: 0 }, '22023', 'nearest.k'],
    [{ size: 3 }, '22023', 'size'],
    [{ where: { odd: 3 } }, '22023', 'cannot compare'],
    [{ table: 'dynamodb.chunks', vector: [1, 1] }, '22023', 'which document'],
  ])('%j is refused', async (more, code, words) => {
    const error = await failure(await rig.connect(), `SELECT id FROM ${hybrid('teas', [nearest(more)])}`);
    expect([error.code, error.message, error.hint]).toEqual([code, expect.stringContaining(words), expect.any(String)]);
  });
});

describe('a native hybrid query, with a stand-in for neural-search', () => {
  function answerWith(scores, total) {
    const hits = Object.entries(scores).map(([_id, _score]) => ({ _index: 'four', _id, _score }));
    const reply = { hits: { total: { value: total }, hits } };
    rig.opensearch.intercept = ({ operation }) =>
      operation === 'search' ? { body: { responses: [reply] } } : undefined;
  }
  const call = `pgspan.search('opensearch.four', ${json({ hybrid: { queries: [tea, knn()] } })}, pipeline => 'fuse')`;

  test('is the same request for every page', async () => {
    const client = await rig.connect();
    answerWith({ d: 0.5, a: 0.5, b: 0.25 }, 4);
    expect(await lines(client, `SELECT id FROM ${call} ORDER BY rank LIMIT 1`)).toEqual(['a']);
    expect(await noticesOf(client, `SELECT id FROM ${call} ORDER BY rank LIMIT 2 OFFSET 2`)).toHaveLength(1);
    const [first, second] = searches(rig).map(searchIn);
    expect(first).toMatchObject({ search_pipeline: 'fuse', query: { hybrid: { pagination_depth: 100 } } });
    expect(second).toEqual(first);
  });

  test('fails if nothing fused it', async () => {
    answerWith({ a: -9549511920.48816, b: 1 }, 2);
    expect((await failure(await rig.connect(), `SELECT id FROM ${call}`)).message).toContain('no search pipeline');
  });
});

test.each([
  [[], '', '22023', '1 to 20 sub-queries'],
  [tea, '', '22023', 'JSON array'],
  [times(21, () => tea), '', '22023', '1 to 20 sub-queries'],
  [[tea, 7], '', '22023', 'neither'],
  [[{ hybrid: { queries: [tea] } }], '', '22023', 'cannot be part'],
  [[{ match: { body: { quer: 'tea' } } }], '', '22023', 'OpenSearch refused'],
  [[tea, { knn: { body: { vector: [1] } } }], '', '22023', 'OpenSearch refused'],
  [[tea], `filter => '[]'`, '22023', 'not a JSON object'],
  [[tea], 'pagination_depth => 0', '22023', 'out of range'],
  [[tea], 'pagination_depth => 10001', '22023', 'out of range'],
  [[tea], 'pagination_depth => 201', '54000', 'result window'],
  [[tea, tea], `weights => '{1}'`, '22023', '1 weights for 2'],
  [[tea, tea], `weights => '{0.7,0.7}'`, '22023', 'add up to 1.4'],
  [[tea, tea], `weights => '{1.5,-0.5}'`, '22023', '1.5 is out of range'],
  [[tea, tea], `weights => '{NaN,1}'`, '22023', 'NaN is out of range'],
  [[tea, tea], `weights => '{1,NULL}'`, '22023', 'none of them NULL'],
  [[tea], `normalization => 'constructor'`, '22023', 'no normalization'],
  [[tea], `combination => 'sum'`, '22023', 'no combination'],
  [[tea], `normalization => 'l2', combination => 'rrf'`, '22023', 'goes by ranks'],
  [[tea], `normalization => 'z_score', combination => 'harmonic_mean'`, '22023', 'cannot be combined'],
  [[tea], `combination => 'rrf', rank_constant => 0`, '22023', 'out of range'],
  [[tea], 'rank_constant => 5', '22023', 'has no rank_constant'],
])('bad arguments %#', async (queries, options, code, words) => {
  const error = await failure(await rig.connect(), `SELECT * FROM ${hybrid('twins', queries, options)}`);
  expect([error.code, error.message, error.hint]).toEqual([code, expect.stringContaining(words), expect.any(String)]);
});
