import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { SqlState, TableChanged } from '../../../catalog/errors.js';
import type { Source } from '../../../catalog/source.js';
import { type Relay, type RelayOptions, startRelay } from '../../../sandbox/relay.js';
import { searchIn } from '../../../sandbox/traffic.js';
import { openSearchUrl } from '../../support/opensearch.js';
import {
  aggregate,
  call,
  descending,
  field,
  idsWhere,
  isNull,
  load,
  lookUp,
  metered,
  never,
  oneOf,
  readAll,
  requestFor,
  startReading,
  useCluster,
} from './harness.js';

const cluster = useCluster();
const k = field('k');
const keyword = { type: 'keyword' };
const mappings = { properties: { k: keyword, v: keyword, n: { type: 'long' } } };
const documents = (v: string) => [1, 2, 3, 4].map((n) => ({ k: `k${n}`, v: `${v}${n}`, n }));
const pages = { pageSize: 2 };
let relay: Relay;

beforeAll(async () => {
  relay = await startRelay(openSearchUrl());
});
afterEach(async () => {
  relay.intercept = undefined;
  await expect.poll(() => relay.openPits.size).toBe(0);
});
afterAll(() => relay.close());

const open = (name: string) => cluster.open(name, { url: relay.url });
const aliases = (...actions: object[]) => call('POST', '_aliases', { actions });
const sorted = (rows: readonly unknown[]) => rows.map(String).sort();
const withhold =
  (...operations: string[]): NonNullable<RelayOptions['intercept']> =>
  ({ operation }) =>
    operations.includes(operation) ? { status: 403, body: {} } : undefined;

/** Each takes several requests, and gives what it found of `v`. */
const reads: Record<string, (source: Source) => Promise<string[]>> = {
  async scan(source) {
    const filter = [oneOf(k, 'k1', 'k2', 'k3', 'k4')];
    return sorted((await readAll(source, { columns: ['v'], filter }, pages)).rows);
  },
  async 'sorted read'(source) {
    const { reader, rows } = startReading(source, { columns: ['v'], order: [descending('k')] }, pages);
    await reader.advance(9);
    return sorted(rows);
  },
  async lookup(source) {
    const rows: unknown[] = [];
    const request = { ...requestFor({ columns: ['v'] }), keyFields: [k] };
    const lookup = source.lookups.open(source.lookups.plan(request, 1, false), metered().context, (page) =>
      rows.push(...page.rows),
    );
    await lookup.fetch([['k1'], ['k2']]);
    await lookup.fetch([['k3'], ['k4']]);
    return sorted(rows);
  },
  async aggregate(source) {
    const { rows } = await aggregate(source, { groups: [{ column: 'v' }], measures: [] }, { pageSize: 3 });
    return rows ? sorted(rows) : sorted((await readAll(source, { columns: ['v'] })).rows);
  },
  async 'full-text search'(source) {
    const found: string[] = [];
    const all = { query: { kind: 'native', query: { match_all: {} } }, withDocuments: true } as const;
    const reader = source.text?.search(all, metered(pages).context, (matches) =>
      found.push(...matches.map(({ doc }) => JSON.parse(doc ?? '').v)),
    );
    await reader?.advance(Infinity);
    return found.sort();
  },
};

const [olds, news] = ['old', 'new'].map((v) => documents(v).map((document) => document.v));

interface Scene {
  readonly name: string;
  /** Makes the change, or with false takes it back. */
  change(forth: boolean): Promise<unknown>;
  readonly before: unknown;
  readonly after: unknown;
  readonly mayFail: boolean;
}

const scenes: Record<string, () => Promise<Scene>> = {
  async 'an alias moves'() {
    const [one, other] = [
      await cluster.create(mappings, documents('old')),
      await cluster.create(mappings, documents('new')),
    ];
    const alias = cluster.newName();
    await aliases({ add: { index: one, alias } });
    const move = (from: string, to: string) =>
      aliases({ add: { index: to, alias } }, { remove: { index: from, alias } });
    const change = (forth: boolean) => (forth ? move(one, other) : move(other, one));
    return { name: alias, change, before: olds, after: news, mayFail: true };
  },
  async 'an alias gets another filter'() {
    const [index, alias] = [
      await cluster.create(mappings, [...documents('old'), ...documents('new')]),
      cluster.newName(),
    ];
    const change = (forth: boolean) =>
      aliases({ add: { index, alias, filter: { prefix: { v: forth ? 'new' : 'old' } } } });
    await change(false);
    return { name: alias, change, before: olds, after: news, mayFail: true };
  },
  async 'an index is made again, and skips its keys'() {
    const name = await cluster.create(mappings, documents('old'));
    const skipping = { properties: { ...mappings.properties, k: { ...keyword, ignore_above: 1 } } };
    const change = async (forth: boolean) => {
      await call('DELETE', name);
      await cluster.create(forth ? skipping : mappings, documents(forth ? 'new' : 'old'), {}, name);
    };
    return { name, change, before: olds, after: news, mayFail: true };
  },
  async 'an index joins an alias'() {
    const alias = cluster.newName();
    const indexes = [await cluster.create(mappings, documents('old')), await cluster.create(mappings)];
    const index = await cluster.create(mappings, documents('new'));
    await aliases({ add: { indices: indexes, alias } });
    const change = (forth: boolean) => aliases({ [forth ? 'add' : 'remove']: { index, alias } });
    return { name: alias, change, before: olds, after: [...(news ?? []), ...(olds ?? [])], mayFail: false };
  },
};

describe.each(Object.entries(scenes))('when %s before any one request', (_, setUp) => {
  let scene: Scene;
  let source: Source;
  beforeAll(async () => {
    scene = await setUp();
    source = await open(scene.name);
  });

  test.each(Object.entries(reads))(
    'every %s sees one state, or fails as a change',
    async (_, read) => {
      for (let moment = 0; ; moment++) {
        expect(await read(source)).toEqual(scene.before);
        let arrived = 0;
        let turn: Promise<unknown> = Promise.resolve();
        // One request at a time, so that those before the change are answered before it.
        relay.intercept = (_, forward) => {
          const isDue = arrived++ === moment;
          const answer = turn.then(() => isDue && scene.change(true)).then(forward);
          turn = answer;
          return answer;
        };
        const outcome = await read(source).catch((error) => {
          if (!scene.mayFail || error.code !== SqlState.serializationFailure) throw error;
          return scene.after;
        });
        await relay.idle();
        relay.intercept = undefined;
        expect([scene.before, scene.after], `request ${moment}`).toContainEqual(outcome);
        if (arrived <= moment) break;
        expect(await read(source)).toEqual(scene.after);
        await scene.change(false);
      }
    },
    120_000,
  );
});

test.each([
  ['all metadata', []],
  ['only mappings', ['get_index', 'settings', 'alias']],
])('with %s to go by, an index that is made again just before its search is noticed', async (_, withheld) => {
  const scene = await (scenes['an index is made again, and skips its keys'] as () => Promise<Scene>)();
  relay.intercept = withhold(...withheld);
  const source = await open(scene.name);
  expect(await idsWhere(source, oneOf(k, 'k2'))).toEqual(['2']);
  let isDue = true;
  relay.reset();
  relay.intercept = async (request, forward) => {
    if (request.path.includes('_msearch') && isDue) {
      isDue = false;
      // The check that goes alongside has found nothing wrong.
      while (!relay.log.some(({ method, status }) => method === 'GET' && status === 200)) await sleep(5);
      await scene.change(true);
    }
    return withhold(...withheld)(request, forward);
  };
  expect((await readAll(source, { columns: ['v'], filter: [oneOf(k, 'k2')] })).rows).toEqual([['new2']]);
});

test('an answer that names no UUID is checked afterwards', async () => {
  const source = await open(await cluster.create(mappings, documents('old')));
  relay.intercept = async (_, forward) => ({ body: (await forward()).body.replaceAll('index_uuid', 'hidden') });
  const { rows, usage } = await readAll(source, { filter: [oneOf(k, 'k2')] });
  expect([rows, usage.length, usage.at(-1)?.operation]).toEqual([[['2']], 4, 'Get index']);
});

test('two reads of one statement see the same index', async () => {
  const scene = await (scenes['an alias moves'] as () => Promise<Scene>)();
  const [source, statement] = [await open(scene.name), { startedAt: performance.now() }];
  await readAll(source, {}, { statement });
  await scene.change(true);
  await expect(readAll(source, {}, { statement })).rejects.toBeInstanceOf(TableChanged);
});

test.each([
  ['ignore_above is lowered', { k: { ...keyword, ignore_above: 2 } }, { k: 'plum' }, oneOf(k, 'plum')],
  [
    'another field is copied in',
    { v: { ...keyword, copy_to: 'k' } },
    { v: 'x' },
    { kind: 'null', field: k, negated: false },
  ],
] as const)('the very next statement knows that %s', async (_, properties, document, predicate) => {
  const padding = Object.fromEntries(Array.from({ length: 200 }, (_, n) => [`f${n}`, keyword]));
  for (const more of [{}, padding]) {
    const source = await open(
      await cluster.create({ properties: { ...mappings.properties, ...more } }, documents('old')),
    );
    for (let round = 0; round < 2; round++) await idsWhere(source, predicate);
    const { rows, usage } = await readAll(source, { filter: [predicate] });
    expect([rows, usage.length, usage.every(({ bytes }) => bytes < 2000)]).toEqual([[], 2, true]);
    await call('PUT', `${source.table.name}/_mapping`, { properties });
    await load(source.table.name, [document], 5);
    expect(await idsWhere(source, predicate)).toEqual(['5']);
  }
});

describe('a value that was skipped while no statement looked is found', () => {
  const limit = (name: string, more: object) =>
    call('PUT', `${name}/_mapping`, { properties: { k: { ...keyword, ...more } } });

  test.each([0, 1, 3])('once ignore_above has come and gone after %i statements', async (statements) => {
    const name = await cluster.create(mappings, documents('old'));
    const source = await open(name);
    for (let round = 0; round < statements; round++) await idsWhere(source, oneOf(k, 'plum'));
    await limit(name, { ignore_above: 2 });
    await load(name, [{ k: 'plum' }], 5);
    await limit(name, {});
    expect(await idsWhere(source, oneOf(k, 'plum'))).toEqual(['5']);
  });

  test('if it was still unrefreshed at the audit', async () => {
    const name = await cluster.create(mappings, documents('old'), { refresh_interval: -1 });
    await limit(name, { ignore_above: 2 });
    const source = await open(name);
    await call('PUT', `${name}/_doc/5`, { k: 'plum' });
    await limit(name, {});
    expect(await idsWhere(source, oneOf(k, 'plum'))).toEqual([]);
    await call('POST', `${name}/_refresh`);
    expect(await idsWhere(source, oneOf(k, 'plum'))).toEqual(['5']);
  });

  test("if an alias's filter hid it from the audit", async () => {
    const [index, alias] = [await cluster.create(mappings, documents('old')), cluster.newName()];
    await limit(index, { ignore_above: 2 });
    await load(index, [{ k: 'plum' }], 5);
    await limit(index, {});
    await aliases({ add: { index, alias, filter: { exists: { field: 'n' } } } });
    const source = await open(alias);
    expect(await idsWhere(source, oneOf(k, 'plum'))).toEqual([]);
    await aliases({ add: { index, alias } });
    expect(await idsWhere(source, oneOf(k, 'plum'))).toEqual(['5']);
  });
});

test('a field stays NULL where a copy_to that has been removed left a value in the index', async () => {
  const name = await cluster.create({ properties: { k: keyword, v: { ...keyword, copy_to: 'k' } } }, [{ v: 'x' }]);
  const connector = cluster.connect({ include: [name] });
  const discover = async () => (await connector.discover(never)).sources[0] as Source;
  const source = await discover();
  await call('PUT', `${name}/_mapping`, { properties: { v: keyword } });
  expect(await idsWhere(source, isNull(k))).toEqual(['1']);
  expect(await idsWhere(await discover(), isNull(k))).toEqual(['1']);
});

test('an audit does not outlive its index, and one that failed is repeated after a discovery', async () => {
  const name = await cluster.create(mappings, [{ k: 'plum' }, {}]);
  const connector = cluster.connect({ include: [name] });
  const discover = async () => (await connector.discover(never)).sources[0] as Source;
  const found = async (source: Source) => {
    const { rows, usage } = await readAll(source, { filter: [oneOf(k, 'plum')] });
    return [rows, usage.findLast(({ operation }) => operation === 'Search')?.records];
  };
  const source = await discover();
  await call('DELETE', name);
  await cluster.create(
    { properties: { ...mappings.properties, k: { ...keyword, ignore_above: 1 } } },
    [{ k: 'plum' }, {}],
    {},
    name,
  );
  await call('PUT', `${name}/_mapping`, mappings);
  expect(await found(source)).toEqual([[['1']], 2]);
  expect(await found(await discover())).toEqual([[['1']], 2]);
  await call('POST', `${name}/_update_by_query?refresh`);
  expect(await found(await discover())).toEqual([[['1']], 1]);
});

test('an index that is made again with other types is a change, which the next discovery mends', async () => {
  const name = await cluster.create(mappings, documents('old'));
  const source = await open(name);
  await call('DELETE', name);
  await cluster.create({ properties: { ...mappings.properties, n: keyword } }, [{ n: 'one' }], {}, name);
  await expect(readAll(source, { columns: ['n'] })).rejects.toBeInstanceOf(TableChanged);
  expect((await readAll(await open(name), { columns: ['n'] })).rows).toEqual([['one']]);
});

test('a lookup delivers a document once, even if its key changes between two batches', async () => {
  const source = await open(await cluster.create(mappings, [{ k: 'a' }]));
  const rows: unknown[] = [];
  const lookup = source.lookups.open(
    source.lookups.plan({ ...requestFor({}), keyFields: [k] }, 1, false),
    metered().context,
    (page) => rows.push(...page.rows),
  );
  await lookup.fetch([['a']]);
  await call('PUT', `${source.table.name}/_doc/1?refresh`, { k: 'b' });
  await lookup.fetch([['b']]);
  expect(rows).toEqual([['1']]);
});

test('a result window that has shrunk is a change', async () => {
  const source = await open(await cluster.create(mappings, documents('old')));
  await call('PUT', `${source.table.name}/_settings`, { max_result_window: 2 });
  await expect(readAll(source, {})).rejects.toBeInstanceOf(TableChanged);
  expect((await readAll(await open(source.table.name), {})).rows).toHaveLength(4);
});

describe('a primary key that has become false fails a read, even of other columns and page by page', () => {
  const failsAsChange = async (source: Source) => {
    await expect(readAll(source, { columns: ['v'] }, { pageSize: 1 })).rejects.toBeInstanceOf(TableChanged);
    await expect(lookUp(source, [field('_id')], [[['1']]])).rejects.toBeInstanceOf(TableChanged);
  };

  test('once custom routing begins', async () => {
    const name = await cluster.create(mappings, [{ v: 'a' }], { number_of_shards: 2 });
    const source = await open(name);
    for (const routing of 'abcd') await call('PUT', `${name}/_doc/1?refresh&routing=${routing}`, { v: routing });
    await failsAsChange(source);
    expect((await readAll(await open(name), {})).rows).toEqual([['1'], ['1']]);
  });

  test('once an alias has documents in a second index, and no sooner', async () => {
    const [one, other, alias] = [
      await cluster.create(mappings, [{ v: 'a' }]),
      await cluster.create(mappings),
      cluster.newName(),
    ];
    await aliases({ add: { index: one, alias } });
    const [source] = (await cluster.connect({ include: [alias] }).discover(never)).sources as [Source];
    await aliases({ add: { index: other, alias } });
    expect(await idsWhere(source)).toEqual(['1']);
    await load(other, [{ v: 'b' }]);
    await failsAsChange(source);
  });
});

describe('a default search pipeline', () => {
  const hiding = { request_processors: [{ filter_query: { query: { range: { n: { gt: 1 } } } } }] };
  const altering = {
    response_processors: [
      { truncate_hits: { target_size: 1 } },
      { rename_field: { field: 'v', target_field: 'w', ignore_missing: true } },
    ],
  };
  const collapsing = { response_processors: [{ collapse: { field: 'none' } }] };
  const resizing = {
    request_processors: [{ oversample: { sample_factor: 2 } }, { script: { source: "ctx._source['from'] = 1" } }],
    response_processors: [{ truncate_hits: {} }],
  };
  const tooOld = (option: string) => ({
    status: 400,
    body: { error: { type: 'parsing_exception', reason: `Unknown key for a START_OBJECT in [${option}].` } },
  });
  const before219: RelayOptions['intercept'] = ({ body }) =>
    body.includes('verbose_pipeline') ? tooOld('verbose_pipeline') : undefined;

  /** Set after discovery. */
  async function piped(definition: object) {
    const name = await cluster.create(mappings, documents('old'));
    const source = await open(name);
    const define = (next: object) => call('PUT', `_search/pipeline/${name}`, next);
    await define(definition);
    onTestFinished(async () => void (await call('DELETE', `_search/pipeline/${name}`)));
    await call('PUT', `${name}/_settings`, { 'index.search.default_pipeline': name });
    return { source, define };
  }

  test.each<[string, RelayOptions['intercept']]>([
    ['by default', undefined],
    ['without the right to read settings', withhold('get_index', 'settings')],
    ['before OpenSearch 2.19', before219],
  ])('hides documents from rows and counts alike, and does nothing else, %s', async (_, intercept) => {
    relay.intercept = intercept;
    const { source, define } = await piped(altering);
    for (const [definition, shown] of [
      [altering, olds],
      [{ ...hiding, ...altering }, olds?.slice(1)],
      [collapsing, olds],
      [resizing, olds],
    ] as const) {
      await define(definition);
      for (const read of Object.values(reads)) expect(await read(source)).toEqual(shown);
      expect((await aggregate(source, {})).rows).toEqual([[String(shown?.length)]]);
    }
  });

  test.each([
    ['its definition', ['search_pipeline']],
    ["the index's settings", ['get_index', 'settings']],
  ])('is set aside before 2.19 without the right to %s, unless it hides documents', async (_, withheld) => {
    const { source, define } = await piped(altering);
    relay.intercept = (request, forward) =>
      request.path.includes('/pipeline/')
        ? { status: 403, body: {} }
        : (withhold(...withheld)(request, forward) ?? before219(request, forward));
    expect(await reads.scan?.(source)).toEqual(olds);
    await define(hiding);
    expect(await reads.scan?.(source)).toEqual(olds?.slice(1));
    await define({ ...hiding, ...altering });
    await expect(readAll(source, {})).rejects.toThrow('drops hits');
    await expect(readAll(source, { versioned: true, filter: [oneOf(k, 'k1')] })).rejects.toThrow('Cannot tell whether');
  });

  test('is not named to a cluster that has none', async () => {
    const source = await open(await cluster.create(mappings, documents('old')));
    relay.intercept = ({ body }) => (body.includes('search_pipeline') ? tooOld('search_pipeline') : undefined);
    for (const read of Object.values(reads)) expect(await read(source)).toEqual(olds);
  });
});

describe('a consistent read', () => {
  const consistent = { consistentRead: true };

  const id = field('_id');
  const valuesOf = async (source: Source, ...ids: string[]) =>
    sorted((await readAll(source, { columns: ['v'], filter: [oneOf(id, ...ids)] }, consistent)).rows);

  /** Document 1 is changed, 2 deleted and 5 new. */
  async function unrefreshed(aliasing?: object, settings = { refresh_interval: '-1' }) {
    const [index, alias] = [await cluster.create(mappings, documents('old'), settings), cluster.newName()];
    if (aliasing) await aliases({ add: { index, alias, ...aliasing } });
    const source = await open(aliasing ? alias : index);
    await call('PUT', `${index}/_doc/1`, { v: 'new1', n: 1 });
    await call('DELETE', `${index}/_doc/2`);
    await call('PUT', `${index}/_doc/5`, { v: 'new5', n: 5 });
    relay.reset();
    return source;
  }

  test.each([
    ['of an index', undefined, []],
    ['of an alias', {}, []],
    ['without the right to a multi-get', undefined, ['mget']],
  ])('by _id %s sees every write, and refreshes nothing', async (_, aliasing, withheld) => {
    const source = await unrefreshed(aliasing);
    relay.intercept = withhold(...withheld);
    expect(await valuesOf(source, '5')).toEqual(['new5']);
    expect(await valuesOf(source, 'a/b?')).toEqual([]);
    expect(await valuesOf(source, '1', '2', '3', '5', '6')).toEqual(['new1', 'new5', 'old3']);
    const request = { columns: ['v'], filter: [oneOf(field('v'), 'old1', 'old3', 'new5')] };
    const { rows } = await lookUp(
      source,
      [id],
      [
        [['1'], ['2']],
        [['3'], ['5']],
      ],
      request,
      consistent,
    );
    expect(sorted(rows)).toEqual(['new5', 'old3']);
    expect(source.aggregates?.plan({ filter: [oneOf(id, '5')], groups: [], measures: [] }, true)).toBeUndefined();
    expect(sorted((await readAll(source, { columns: ['v'] }, consistent)).rows)).toEqual(olds);
    expect(relay.counts().operations.refresh).toBeUndefined();
  });

  const small = { filter: { range: { n: { lt: 4 } } } };

  test('by _id through a filter refreshes the index, if one of the documents has changed', async () => {
    const source = await unrefreshed(small);
    expect([await valuesOf(source, '3', '4'), relay.counts().operations.refresh]).toEqual([['old3'], undefined]);
    expect(await valuesOf(source, '1', '2', '3', '5')).toEqual(['new1', 'old3']);
  });

  test('without the right to refresh, it waits for the periodic one, or names the permission', async () => {
    relay.intercept = withhold('refresh');
    expect(await valuesOf(await unrefreshed(small, { refresh_interval: '1s' }), '1', '2', '5')).toEqual(['new1']);
    await expect(valuesOf(await unrefreshed(small), '1')).rejects.toMatchObject({
      code: SqlState.insufficientPrivilege,
      message: expect.stringContaining('pgspan.consistent_read'),
    });
  });

  test('by _id finds a document with custom routing', async () => {
    const name = await cluster.create(mappings, [{ _routing: 'a' }], { refresh_interval: -1, number_of_shards: 2 });
    const source = await open(name);
    await call('PUT', `${name}/_doc/2?routing=b`, { v: 'new' });
    expect(await valuesOf(source, '2')).toEqual(['new']);
  });
});

describe('large documents', () => {
  const blobs = { properties: { blob: { ...keyword, index: false, doc_values: false }, n: { type: 'long' } } };
  const sizes = () => relay.log.filter(({ operation }) => operation === 'search').map((each) => searchIn(each).size);

  test('come fewer to a page, unless only their small fields are read', async () => {
    const source = await open(
      await cluster.create(
        blobs,
        [1, 2, 3].map((n) => ({ n, blob: 'x'.repeat(2 ** 20) })),
      ),
    );
    relay.reset();
    await readAll(source, { columns: ['blob'] });
    await readAll(source, { columns: ['n'] });
    expect(sizes()).toEqual([15, 5000]);
  });

  test('that the sample missed are asked for again in smaller pages', async () => {
    const source = await open(await cluster.create(blobs, [{ n: 1 }, { n: 2 }]));
    relay.reset();
    relay.intercept = (request) =>
      request.operation === 'search' && searchIn(request).size === 5000
        ? { body: `{}${' '.repeat(2 ** 26)}` }
        : undefined;
    expect((await readAll(source, {})).rows).toHaveLength(2);
    expect(sizes().map((size) => size <= 1250)).toEqual([false, true]);
  });
});
