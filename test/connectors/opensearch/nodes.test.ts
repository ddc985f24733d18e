import { createHash } from 'node:crypto';
import { connect, createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { SqlState } from '../../../catalog/errors.js';
import type { SearchResponse } from '../../../connectors/opensearch/dsl/response.js';
import { type Call, Cluster, type Connection, pathOf } from '../../../connectors/opensearch/transport/cluster.js';
import { AnswerTooLarge } from '../../../connectors/opensearch/transport/failure.js';
import { freePort, listenOnLoopback } from '../../../sandbox/loopback.js';
import { startRelay } from '../../../sandbox/relay.js';
import { openSearchUrl } from '../../support/opensearch.js';
import { insert } from './changes.js';
import { call, idsWhere, never, useCluster } from './harness.js';

const indexes = useCluster();
const forever = () => new Promise<never>(() => {});
const nobodyAt = async () => `http://127.0.0.1:${await freePort()}`;
let search: Call;

beforeAll(async () => {
  const name = await indexes.create({}, [{ text: 'a'.repeat(100_000) }]);
  search = { method: 'POST', path: pathOf(name, '_search'), body: {} };
});

function clusterAt(url: Connection['url'], connection: Partial<Connection> = {}) {
  const cluster = new Cluster({ url, ...connection });
  onTestFinished(() => cluster.close());
  return cluster;
}

async function node() {
  const relay = await startRelay(openSearchUrl());
  onTestFinished(() => relay.close());
  return Object.assign(relay, { searches: () => relay.counts().operations.search?.requests ?? 0 });
}

/** Keeps the bytes that pass, and can break a connection in the middle of an answer. */
async function wire() {
  const seen = { url: '', sent: '', received: '', onAnswer: undefined as ((client: Socket) => void) | undefined };
  const server = createServer((client) => {
    const upstream = connect(Number(new URL(openSearchUrl()).port), '127.0.0.1');
    client.on('error', () => {}).on('close', () => upstream.destroy());
    client.on('data', (chunk) => {
      seen.sent += chunk.toString('latin1');
      upstream.write(chunk);
    });
    upstream.on('data', (chunk) => {
      const { onAnswer } = seen;
      seen.received += chunk.toString('latin1');
      if (!onAnswer) return void client.write(chunk);
      seen.onAnswer = undefined;
      upstream.destroy();
      client.write(chunk.subarray(0, 500), () => onAnswer(client));
    });
  });
  seen.url = `http://127.0.0.1:${await listenOnLoopback(server)}`;
  onTestFinished(() => void server.close());
  return seen;
}

async function sendMany(cluster: Cluster, count: number) {
  for (let sent = 0; sent < count; sent++) await cluster.send(search);
}

describe('several nodes', () => {
  test('take turns', async () => {
    const [one, two] = [await node(), await node()];
    await sendMany(clusterAt([one.url, two.url, `${one.url}/`]), 6);
    expect([one.searches(), two.searches()]).toEqual([3, 3]);
  });

  test('pass over those that are down, even without retries', async () => {
    const live = await node();
    await sendMany(clusterAt([await nobodyAt(), await nobodyAt(), live.url], { retrySeconds: 0 }), 4);
    expect(live.searches()).toBe(4);
  });

  test('are all named if none is up', async () => {
    const urls = [await nobodyAt(), await nobodyAt()];
    await expect(clusterAt(urls, { retrySeconds: 0 }).send(search)).rejects.toMatchObject({
      code: SqlState.connectionFailure,
      message: expect.stringContaining(urls.join(', ')),
    });
  });

  test.each([
    ['hangs', forever],
    ['has lost its cluster', () => ({ status: 503, body: {} })],
  ])('spare one that %s, until it answers a ping', async (_, fault) => {
    const [sick, well] = [await node(), await node()];
    sick.intercept = fault;
    const cluster = clusterAt([sick.url, well.url], { retrySeconds: 6 });
    await sendMany(cluster, 5);
    expect(sick.searches()).toBe(1);
    sick.intercept = undefined;
    await expect.poll(() => cluster.send(search).then(sick.searches), { timeout: 20_000 }).toBeGreaterThan(1);
  });

  test('wait for one that is only busy', async () => {
    const [busy, idle] = [await node(), await node()];
    busy.intercept = ({ operation }) => (operation === 'search' ? sleep(1500, undefined) : undefined);
    await clusterAt([busy.url, idle.url]).send(search);
    expect([busy.searches(), idle.searches()]).toEqual([1, 0]);
  });

  test('take a write that a hung node never applied', async () => {
    const [one, two] = [await node(), await node()];
    const name = await indexes.create({});
    const source = await indexes.open(name, { connection: { url: [one.url, two.url], retrySeconds: 6 } });
    let hung: unknown;
    for (const each of [one, two]) {
      each.intercept = ({ operation }) => {
        if (operation === 'bulk') hung ??= each;
        return hung === each ? forever() : undefined;
      };
    }
    await insert(source, { _id: '1' });
    expect(await idsWhere(source)).toEqual(['1']);
  });

  test('do not apply a write again whose answer was lost', async () => {
    const [one, two] = [await node(), await node()];
    const name = await indexes.create({});
    const source = await indexes.open(name, { connection: { url: [one.url, two.url] } });
    let losses = 1;
    for (const each of [one, two]) {
      each.intercept = ({ operation }, forward) =>
        operation === 'bulk' && losses-- > 0 ? forward().then(() => Promise.reject(new Error('reset'))) : undefined;
    }
    await expect(insert(source, { _id: '1' })).rejects.toMatchObject({ code: SqlState.completionUnknown });
    expect((await call('GET', `${name}/_doc/1`))._version).toBe(1);
  });
});

describe('gzip', () => {
  const long = () => ({
    ...search,
    body: { query: { bool: { must_not: { ids: { values: Array(5000).fill('x') } } } } },
  });

  test('shrinks answers and large requests, but not the size that a caller is told', async () => {
    const seen = await wire();
    const { body, bytes } = await clusterAt(seen.url, { gzip: true }).send<SearchResponse>(long());
    expect(body.hits.hits[0]._source.text).toHaveLength(100_000);
    expect(bytes).toBeGreaterThan(100_000);
    expect(seen.sent.length + seen.received.length).toBeLessThan(3000);
  });

  test('comes before the signature', async () => {
    const seen = await wire();
    await clusterAt(seen.url, { gzip: true, aws: { service: 'es', region: 'eu-west-1' } }).send(long());
    const body = Buffer.from(seen.sent.slice(seen.sent.indexOf('\r\n\r\n') + 4), 'latin1');
    expect(seen.sent).toContain('content-encoding: gzip');
    expect(seen.sent).toContain(`x-amz-content-sha256: ${createHash('sha256').update(body).digest('hex')}`);
  });

  test('leaves small requests alone, and by default all that stays on this machine', async () => {
    const [small, local] = [await wire(), await wire()];
    await clusterAt(small.url, { gzip: true }).send(search);
    await clusterAt(local.url).send(long());
    expect(small.sent).not.toContain('content-encoding');
    expect(local.sent + local.received).not.toContain('gzip');
  });
});

describe('an answer', () => {
  test.each([true, false])(
    'over the limit is refused with its size, and not asked for again (gzip %s)',
    async (gzip) => {
      const seen = await wire();
      const cluster = clusterAt(seen.url, { gzip });
      const error = await cluster.send({ ...search, maxBytes: 50_000 }).catch((caught) => caught);
      expect(error).toBeInstanceOf(AnswerTooLarge);
      expect(error.bytes).toBeGreaterThan(100_000);
      expect(seen.sent.match(/POST/g)).toHaveLength(1);
    },
  );

  test.each([
    ['is reset', (client: Socket) => void setTimeout(() => client.resetAndDestroy(), 50), 'ECONNRESET'],
    ['stalls', () => {}, 'no answer within'],
  ])('that %s halfway fails, and prints nothing', async (_, onAnswer, problem) => {
    const log = vi.spyOn(console, 'log');
    onTestFinished(() => log.mockRestore());
    const seen = Object.assign(await wire(), { onAnswer });
    const error = await clusterAt(seen.url)
      .sendOnce(search, 1, never)
      .catch((caught) => caught);
    expect(`${error.code} ${error.message}`).toContain(problem);
    expect(log).not.toHaveBeenCalled();
  });
});
