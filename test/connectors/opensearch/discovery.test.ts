import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { SqlState } from '../../../catalog/errors.js';
import { freePort } from '../../../sandbox/loopback.js';
import { startRelay } from '../../../sandbox/relay.js';
import { openSearchUrl } from '../../support/opensearch.js';
import {
  aggregate,
  ascending,
  call,
  field,
  idsWhere,
  load,
  lookUp,
  never,
  oneOf,
  readAll,
  startReading,
  typesOf,
  useCluster,
  valuesOf,
} from './harness.js';

const cluster = useCluster();
const keyword = { type: 'keyword' };
const withK = (k: object) => ({ properties: { k } });

async function alias(indexes: string[], extra = {}, name = cluster.newName()) {
  await call('POST', '_aliases', { actions: indexes.map((index) => ({ add: { index, alias: name, ...extra } })) });
  return name;
}

async function relayed() {
  const relay = await startRelay(openSearchUrl());
  onTestFinished(() => relay.close());
  return relay;
}

describe('listing', () => {
  test('takes five requests, and shows neither hidden nor closed indexes', async () => {
    const stem = cluster.newName();
    for (const name of ['a', 'b', 'closed', 'excluded']) await cluster.create({}, [], {}, stem + name);
    await cluster.create({}, [], { hidden: true }, `${stem}hidden`);
    await call('POST', `${stem}closed/_close`);
    await alias([`${stem}a`, `${stem}b`], {}, `${stem}both`);
    onTestFinished(() => call('DELETE', `${stem}hidden`));

    const relay = await relayed();
    const { sources } = await cluster
      .connect({ include: [`${stem}*`], exclude: ['*excluded'] }, relay.url)
      .discover(never);
    expect(sources.map(({ table }) => table.name.slice(stem.length))).toEqual(['a', 'b', 'both']);
    expect(relay.counts().requests).toBe(5);
  });

  test('goes on past indexes that cannot be read', async () => {
    const stem = cluster.newName();
    await cluster.create({}, [], {}, `${stem}fine`);
    await cluster.create({}, [], {}, `${stem}secret`);
    await cluster.create({ _source: { enabled: false } }, [], {}, `${stem}sourceless`);
    const relay = await relayed();
    relay.intercept = ({ operation, path }) =>
      operation === 'mapping' && /\*|secret/.test(path)
        ? { status: 403, body: { error: { reason: 'no permissions' } } }
        : undefined;

    const { sources, unreadable } = await cluster.connect({ include: [`${stem}*`] }, relay.url).discover(never);
    expect(sources.map(({ table }) => table.name)).toEqual([`${stem}fine`]);
    expect(Object.fromEntries(unreadable.map(({ table, error }) => [table.slice(stem.length), error.code]))).toEqual({
      secret: SqlState.insufficientPrivilege,
      sourceless: SqlState.featureNotSupported,
    });
  });

  test('names an unreachable cluster without its password', async () => {
    const host = `127.0.0.1:${await freePort()}`;
    const error = await cluster
      .connect({ include: ['*'] }, `http://admin:hunter2@${host}`)
      .discover(never)
      .catch((caught) => caught);
    expect(error.message).toContain(`Cannot reach OpenSearch at http://${host}`);
    expect(JSON.stringify([error, error.stack])).not.toContain('hunter2');
  });

  test('again adds columns at the end, and leaves out what is gone', async () => {
    const stem = cluster.newName();
    const name = await cluster.create({}, [{ v: 1 }], {}, `${stem}kept`);
    await cluster.create({}, [], {}, `${stem}removed`);
    const connector = cluster.connect({ include: [`${stem}*`] });
    await connector.discover(never);
    await load(name, [{ v: [1.5, 2], added: true }], 2);
    await call('DELETE', `${stem}removed`);

    const { sources } = await connector.discover(never);
    expect(sources.map((source) => Object.entries(typesOf(source)).join(' '))).toEqual([
      '_id,text v,numeric[] _extra,jsonb added,boolean',
    ]);
  });
});

describe('columns', () => {
  test('follow the mapping, and leave out what _source lacks', async () => {
    const types = ['keyword', 'ip', 'byte', 'integer', 'float', 'date_nanos', 'geo_point', 'nested', 'flat_object'];
    const properties = { ...Object.fromEntries(types.map((type) => [type, { type }])), hidden: keyword };
    const source = await cluster.open(await cluster.create({ _source: { excludes: ['hidden'] }, properties }));
    expect(typesOf(source)).toEqual({
      _id: 'text',
      keyword: 'text',
      ip: 'text',
      byte: 'smallint',
      integer: 'integer',
      float: 'double precision',
      date_nanos: 'timestamptz',
      geo_point: 'jsonb',
      nested: 'jsonb',
      flat_object: 'jsonb',
      _extra: 'jsonb',
    });
  });

  test('are arrays if one document beyond the sample has several values', async () => {
    const documents = [...Array.from({ length: 50 }, () => ({ k: 'a' })), { k: ['a', 'b'] }];
    expect(typesOf(await cluster.table({}, documents, { sampleSize: 2 })).k).toBe('text[]');
  });

  test('beyond what Postgres holds go to _extra, and long names are shortened', async () => {
    const names = ['a'.repeat(80), ...Array.from({ length: 1700 }, (_, at) => `f${1000 + at}`)];
    const properties = Object.fromEntries(names.map((name) => [name, keyword]));
    const documents = [{ ['a'.repeat(80)]: 'long', f2699: 'last' }];
    const source = await cluster.open(
      await cluster.create({ properties }, documents, { 'mapping.total_fields.limit': 2000 }),
    );
    expect(await valuesOf(source, source.table.columns[1]?.name ?? '')).toEqual(['long']);
    expect(await valuesOf(source, '_extra')).toEqual(['{"f2699":"last"}']);
  });

  test('do not count nested objects as rows', async () => {
    const source = await cluster.table({ lines: { type: 'nested' } }, [{ lines: [{ n: 1 }, { n: 2 }] }]);
    expect([source.table.estimatedRows, (await aggregate(source, {})).rows]).toEqual([1, [['1']]]);
  });
});

describe('several indexes', () => {
  test('merge their mappings, and may repeat an id', async () => {
    const one = await cluster.create(withK(keyword), [{ k: 'a' }]);
    const two = await cluster.create({ properties: { k: keyword, ms: { type: 'long' } } }, [{ k: 'b', ms: 8 }]);
    const source = await cluster.open(await alias([one, two]));
    expect(source.table.primaryKey).toEqual(['_id', '_index']);
    expect((await readAll(source, { columns: ['k', 'ms'] }, { pageSize: 1 })).rows.sort()).toEqual([
      ['a', null],
      ['b', '8'],
    ]);
    expect((await lookUp(source, [field('_id')], [[['1']]])).ids).toEqual(['1', '1']);
    expect((await readAll(source, { columns: ['k'], filter: [oneOf(field('_index'), two)] })).rows).toEqual([['b']]);
    const { reader, rows } = startReading(source, { columns: ['k'], order: [ascending('ms')] });
    await reader.advance(1);
    expect(rows).toEqual([['b']]);
  });

  test('that disagree on a type share a wider one', async () => {
    const stem = cluster.newName();
    await cluster.create(withK(keyword), [{ k: 'a' }], {}, `${stem}1`);
    await cluster.create(withK({ type: 'long' }), [{ _id: '2', k: 7 }], {}, `${stem}2`);
    const source = await cluster.open(`${stem}*`);
    expect(await idsWhere(source, oneOf(field('k'), 'a', '7'))).toEqual(['1', '2']);
  });

  test("an alias's filter holds on every path", async () => {
    const index = await cluster.create(withK(keyword), [{ k: 'a' }, { k: 'b' }, { k: 'a' }]);
    const source = await cluster.open(await alias([index], { filter: { term: { k: 'a' } } }));
    expect((await readAll(source, {}, { pageSize: 1 })).rows.flat().sort()).toEqual(['1', '3']);
    expect((await lookUp(source, [field('_id')], [[['1'], ['2']]])).ids).toEqual(['1']);
    expect((await aggregate(source, {})).rows).toEqual([['2']]);
  });

  test("an alias's routing holds on every page", async () => {
    const documents = [...'aaaabcdefg'].map((_routing) => ({ _routing }));
    const source = await cluster.open(
      await alias([await cluster.create({}, documents, { number_of_shards: 5 })], { routing: 'a' }),
    );
    const { rows } = await readAll(source, {});
    expect(rows.length).toBeLessThan(documents.length);
    expect((await readAll(source, {}, { pageSize: 1 })).rows.sort()).toEqual(rows.sort());
  });

  test('a pattern leaves out closed and hidden indexes on every page', async () => {
    const stem = cluster.newName();
    for (const name of ['open', 'closed', 'hidden']) {
      await cluster.create({}, [{ k: name }, { k: name }], { hidden: name === 'hidden' }, stem + name);
    }
    onTestFinished(() => call('DELETE', `${stem}hidden`));
    await call('POST', `${stem}closed/_close`);
    const { rows } = await readAll(await cluster.open(`${stem}*`), { columns: ['k'] }, { pageSize: 1 });
    expect(rows).toEqual([['open'], ['open']]);
  });

  test('an alias with a closed index is an error', async () => {
    const indexes = [await cluster.create({}, [{ k: 'a' }]), await cluster.create({}, [{ k: 'b' }])];
    const source = await cluster.open(await alias(indexes));
    await call('POST', `${indexes[0]}/_close`);
    await expect(readAll(source, {})).rejects.toThrow('closed');
  });

  test('custom routing may repeat an id within an index', async () => {
    const documents = ['a', 'b'].flatMap((_routing) => ['1', '2'].map((_id) => ({ _id, _routing })));
    const source = await cluster.open(await cluster.create({}, documents, { number_of_shards: 5 }));
    expect(source.table.primaryKey).toEqual(['_id', '_routing']);
    const { rows } = await lookUp(
      source,
      [field('_id')],
      [[['1'], ['2']]],
      { columns: ['_id', '_routing'] },
      { pageSize: 1 },
    );
    expect(rows.map((row) => row.join('')).sort()).toEqual(['1a', '1b', '2a', '2b']);
  });

  test('a data stream is one table', async () => {
    const name = cluster.newName();
    await call('PUT', `_index_template/${name}`, { index_patterns: [name], data_stream: {} });
    onTestFinished(async () => {
      await call('DELETE', `_data_stream/${name}`);
      await call('DELETE', `_index_template/${name}`);
    });
    await load(name, [{ '@timestamp': '2031-01-01', k: 'a' }]);
    await call('POST', `${name}/_rollover`);
    await load(
      name,
      [
        { '@timestamp': '2031-01-02', k: 'a' },
        { '@timestamp': '2031-01-02', k: 'b' },
      ],
      2,
    );

    const { sources } = await cluster.connect({ include: [name] }).discover(never);
    expect(sources.map(({ table }) => table.comment)).toEqual([`OpenSearch data stream ${name} (indexes: 2)`]);
    for (const source of sources) {
      expect((await readAll(source, { filter: [oneOf(field('k'), 'a')] }, { pageSize: 1 })).rows.flat().sort()).toEqual(
        ['1', '2'],
      );
    }
  });
});

describe('between refreshes', () => {
  const gold = oneOf(field('k'), 'Gold');

  test('an alias gains an index with another mapping', async () => {
    const later = await cluster.create(withK({ type: 'text' }), [
      { _id: '2', k: 'Gold' },
      { _id: '3', k: 'Tin' },
    ]);
    const name = await alias([await cluster.create(withK(keyword), [{ k: 'Gold' }])]);
    const source = await cluster.open(name);
    await alias([later], {}, name);
    expect(await idsWhere(source, gold)).toEqual(['1', '2']);
    expect((await lookUp(source, [field('k')], [[['x']], [['Gold']]])).ids).toEqual(expect.arrayContaining(['1', '2']));
    expect((await aggregate(source, { filter: [gold] })).rows).toBeUndefined();
  });

  test('an index is recreated with another mapping, and another loses its ignore_above', async () => {
    const recreated = await cluster.table({ k: keyword }, []);
    await call('DELETE', recreated.table.name);
    await cluster.create({}, [{ k: 'Gold' }], {}, recreated.table.name);
    const relaxed = await cluster.table({ k: { ...keyword, ignore_above: 2 } }, [{ k: 'Gold' }]);
    await call('PUT', `${relaxed.table.name}/_mapping`, withK(keyword));
    await sleep(1000);
    expect([await idsWhere(recreated, gold), await idsWhere(relaxed, gold)]).toEqual([['1'], ['1']]);
  });
});
