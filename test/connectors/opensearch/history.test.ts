import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { type Relay, startRelay } from '../../../sandbox/relay.js';
import { openSearchUrl } from '../../support/opensearch.js';
import {
  aggregate,
  ascending,
  call,
  field,
  idsWhere,
  isNull,
  load,
  lookUp,
  never,
  oneOf,
  readAll,
  startReading,
  useCluster,
} from './harness.js';

const cluster = useCluster();
const v = field('v');
const keyword = { type: 'keyword' };
const withV = (v: object) => ({ properties: { v } });
const subField = (limit: number) => ({ type: 'text', fields: { keyword: { ...keyword, ignore_above: limit } } });
let relay: Relay;

beforeAll(async () => {
  relay = await startRelay(openSearchUrl());
});
afterEach(() => {
  relay.intercept = undefined;
});
afterAll(() => relay.close());

/** Document 3 is beyond the sample, and was indexed under the earlier mapping. */
async function changed(before: object, after: object, value: unknown = 'plum') {
  const name = await cluster.create(before, [{}, {}, { v: value }]);
  await call('PUT', `${name}/_mapping`, after);
  await load(name, [{ v: value }, { v: 'zz' }], 4);
  return name;
}

/** Leaves the audits to first use, as for a large table. */
function refuseEarlyAudit() {
  relay.intercept = ({ operation, body }) =>
    operation === 'msearch' && body.includes('#check') ? { status: 400, body: {} } : undefined;
}

describe.each(['at discovery', 'on first use'])('audited %s, older documents still count after', (when) => {
  const open = (name: string) => {
    if (when === 'on first use') refuseEarlyAudit();
    return cluster.open(name, { sampleSize: 1, url: relay.url });
  };

  test.each([
    ['a sub-field is added', withV({ type: 'text' }), withV(subField(256))],
    ['ignore_above is raised', withV(subField(2)), withV(subField(256))],
    ['ignore_above is removed', withV({ ...keyword, ignore_above: 2 }), withV(keyword)],
    ['an ignored field is mapped', { dynamic: false }, withV(keyword)],
    ['dynamic mapping is turned on', { dynamic: false }, { dynamic: true }],
  ])('%s', async (_, before, after) => {
    const name = await changed(before, after);
    expect(await idsWhere(await open(name), oneOf(v, 'plum'))).toEqual(['3', '4']);
    expect((await lookUp(await open(name), [v], [[['plum']]])).ids).toEqual(expect.arrayContaining(['3', '4']));
    expect((await aggregate(await open(name), { groups: [{ column: 'v' }] })).rows).toBeUndefined();
    const { reader, rows } = startReading(await open(name), { order: [ascending('v')] });
    expect([await reader.advance(2), rows.length]).toEqual([false, 5]);
  });

  test('ignore_above is lifted from a list that was indexed in part', async () => {
    const name = await changed(withV({ ...keyword, ignore_above: 2 }), withV(keyword), ['a', 'plum']);
    expect(await idsWhere(await open(name), { kind: 'overlaps', field: v, values: ['plum'] })).toEqual(['3', '4']);
  });
});

describe('an audit', () => {
  test('happens once a field, outlives a refresh, and leaves a sparse field as cheap as any', async () => {
    const name = await cluster.create(withV(keyword), [{ v: 'a' }, {}, { v: null }]);
    refuseEarlyAudit();
    const connector = cluster.connect({ include: [name] }, relay.url);
    const costs = [];
    for (const _ of ['first', 'refreshed']) {
      for (const source of (await connector.discover(never)).sources) {
        const { operations, records } = await readAll(source, { filter: [isNull(v, true)] });
        costs.push([operations().sort(), records()]);
      }
    }
    expect(costs).toEqual([
      [['Audit', 'Search'], 1],
      [['Search'], 1],
    ]);
  });

  test('without scripts trusts no field that some document lacks', async () => {
    const name = await changed(withV({ ...keyword, ignore_above: 2 }), withV(keyword));
    relay.intercept = ({ body }) => (body.includes('"script"') ? { status: 400, body: {} } : undefined);
    expect(await idsWhere(await cluster.open(name, { url: relay.url }), oneOf(v, 'plum'))).toEqual(['3', '4']);
  });

  test('covers an index that joins a pattern', async () => {
    const stem = cluster.newName();
    await cluster.create(withV(keyword), [{ v: 'plum' }], {}, `${stem}1`);
    const source = await cluster.open(`${stem}*`);
    await cluster.create(withV({ ...keyword, ignore_above: 2 }), [{ _id: '2', v: 'plum' }], {}, `${stem}2`);
    await call('PUT', `${stem}2/_mapping`, withV(keyword));
    expect(await idsWhere(source, oneOf(v, 'plum'))).toEqual(['1', '2']);
  });
});

test('a blank that reaches a number field later is not counted as NULL', async () => {
  const source = await cluster.table({ v: { type: 'long' } }, [{ v: 1 }]);
  await load(source.table.name, [{ v: '' }], 2);
  const filter = [isNull(field('v', 'bigint'))];
  expect((await aggregate(source, { filter })).rows).toBeUndefined();
  expect((await aggregate(source, { measures: [{ kind: 'count', column: 'v' }] })).rows).toBeUndefined();
  await expect(readAll(source, { filter })).rejects.toThrow('holds ""');
});

test('a blank that reaches a boolean field later is not counted as false', async () => {
  const source = await cluster.table({ v: { type: 'boolean' } }, [{ v: false }]);
  await load(source.table.name, [{ v: '' }], 2);
  expect((await aggregate(source, { filter: [oneOf(field('v', 'boolean'), 'false')] })).rows).toBeUndefined();
  expect((await aggregate(source, { groups: [{ column: 'v' }] })).rows).toBeUndefined();
});

describe('the check of the index', () => {
  const opened = async () => {
    const source = await cluster.table({ v: keyword }, [{ v: 'a' }], { url: relay.url });
    // These also get the index, which is then kept for as long as its revision stays the same.
    for (let round = 0; round < 2; round++) await idsWhere(source);
    relay.reset();
    return source;
  };

  test('is metered, and the search does not wait for it to start', async () => {
    const source = await opened();
    relay.intercept = async ({ operation }) => {
      if (operation === 'get_index') await expect.poll(() => relay.counts().operations.search).toBeDefined();
      return undefined;
    };
    const { usage } = await readAll(source, {});
    expect([usage.map(({ operation }) => operation).sort(), relay.log.length]).toEqual([['Check index', 'Search'], 2]);
  });

  test('is shared by the statements that arrive together', async () => {
    const source = await opened();
    const statements = Array.from({ length: 8 }, () => ({ startedAt: performance.now() }));
    const reads = await Promise.all(statements.map((statement) => readAll(source, {}, { statement })));
    expect(reads.map(({ rows }) => rows)).toEqual(Array(8).fill([['1']]));
    expect(relay.counts().operations.get_index?.requests).toBe(1);
  });

  test('is made anew if the statement that began it is cancelled', async () => {
    const source = await opened();
    const cancel = new AbortController();
    const statement = { startedAt: performance.now() };
    const cancelled = readAll(source, {}, { signal: cancel.signal });
    const other = readAll(source, {}, { statement });
    cancel.abort(new Error('cancelled'));
    await expect(cancelled).rejects.toThrow('cancelled');
    expect((await other).usage.map(({ operation }) => operation).sort()).toEqual(['Check index', 'Search']);
  });

  test('asks for the mappings and settings apart if it is denied, and is not tried again at once', async () => {
    const source = await opened();
    relay.intercept = ({ operation }) => (operation === 'get_index' ? { status: 403, body: {} } : undefined);
    expect([await idsWhere(source), await idsWhere(source)]).toEqual([['1'], ['1']]);
    const { get_index, mapping, settings } = relay.counts().operations;
    expect([get_index, mapping, settings].map((counts) => counts?.requests)).toEqual([2, 2, 2]);
  });

  test('goes by the mappings last seen if all of it is denied', async () => {
    const source = await opened();
    relay.intercept = ({ method }) => (method === 'GET' ? { status: 403, body: {} } : undefined);
    expect(await idsWhere(source, oneOf(v, 'a'))).toEqual(['1']);
  });
});
