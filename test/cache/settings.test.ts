import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { stringify } from 'yaml';
import { proposeThreshold } from '../../federation/cache/calibration.js';
import { calibrate } from '../../src/commands/cache.js';
import { parsePairs } from '../../src/commands/cache-pairs.js';
import { parseConfig } from '../../src/config/load.js';
import { apiKey, startOpenAi } from './stand-ins.js';

describe('configuration', () => {
  const dynamodb = (region, more = {}) => ({ store: 'dynamodb', region, ...more });
  const base = { version: 1, embedding: { provider: 'bedrock' }, caches: { answers: { threshold: 0.2 } } };
  const read = (more) => parseConfig(stringify({ ...base, ...more }), { AWS_REGION: 'a' });

  test('a cache takes the connection of its schema, and its table is hidden in that region', () => {
    const schemas = { one: dynamodb('a'), two: dynamodb('a'), far: dynamodb('b') };
    const config = read({ schemas, caches: { answers: { threshold: '0.2', schema: 'two', table: 'prod-cache' } } });
    expect(config.embedding).toMatchObject({ region: 'a', dimensions: 1024 });
    expect(config.caches).toMatchObject([{ threshold: 0.2, ttlSeconds: 86_400, connection: { region: 'a' } }]);
    expect(config.schemas.map(({ declaration }) => declaration.exclude)).toEqual([['prod-cache'], ['prod-cache'], []]);
  });

  test.each([
    [{ caches: { answers: null } }, 'threshold: expected a cosine distance'],
    [{ caches: { answers: { threshold: '0,2' } } }, 'threshold: expected a cosine distance'],
    [{ caches: { qa: { threshold: 0 } } }, 'table: expected a name of 3'],
    [{ caches: { ...base.caches, b: { threshold: 0, table: 'answers' } } }, 'a table of its own'],
    [{ embedding: undefined }, 'a cache needs a model'],
    [{ embedding: { provider: 'bedrock', dimensions: 384 } }, 'expected 256, 512 or 1024'],
    [{ schemas: { one: dynamodb('a'), two: dynamodb('b') } }, 'schema: expected one of one, two'],
    [
      { schemas: { one: dynamodb('a', { tables: { peek: { source: 'answers' } } }) } },
      "a cache's table cannot be shown",
    ],
    [{ roles: { bot: { caches: ['answer'] } } }, 'no such cache'],
  ])('%j is refused', (more, message) => {
    expect(() => read(more)).toThrow(message);
  });

  test("a materialized view's SQL is taken as written", () => {
    const sql = `SELECT $$\${X}$$`;
    expect(read({ materialized_views: { v: { sql, refresh_seconds: 5 } } }).materializedViews).toEqual([
      { name: 'v', sql, refreshSeconds: 5 },
    ]);
  });
});

describe('calibration', () => {
  const header = 'question1,question2,same\n';

  test.each([
    `${header}"a, b",c,yes\nd,e,no`,
    'Pairs, June\r\n\r\nQuestion 1;Question 2;Same\r\na, b;c;TRUE\r\n;;\r\nd;e;FALSE\r\n',
    'id\tis_duplicate\tquestion1\tquestion2\r1\t1\t a, b \tc\r2\t0\td\te',
  ])('reads %j', (text) => {
    expect(parsePairs(text, 'f')).toMatchObject([
      { questions: ['a, b', 'c'], same: true },
      { questions: ['d', 'e'], same: false },
    ]);
  });

  test.each([
    ['a,b,yes', 'f: expected a header'],
    [`\n${header}a,b,yes\nc,d,maybe`, 'f:4: expected yes or no'],
    [`${header}a, b,c,yes`, 'f:2: more fields'],
    [`${header}a,,yes`, 'f:2: expected two questions'],
    [`${header}"a,b,yes`, 'invalid CSV'],
    [`${header}a,b,yes`, 'expected both'],
  ])('refuses %j', (text, message) => {
    expect(() => parsePairs(text, 'f')).toThrow(message);
  });

  test('the threshold takes the most hits that the allowed false ones leave, and no needless false one', () => {
    const distances = { same: [0.1, 0.2, 0.4], different: [0.301, 0.501, 0.7, 0.8] };
    expect([0, 0.25, 0.75].map((allowed) => proposeThreshold(distances, allowed))).toEqual([0.25, 0.45, 0.45]);
    expect(proposeThreshold({ same: [0.2], different: [0.1] }, 0.01)).toBeUndefined();
  });

  test('the command plots both kinds and proposes a threshold', async () => {
    const model = await startOpenAi();
    const folder = mkdtempSync(join(tmpdir(), 'pgspan-pairs-'));
    const write = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
    onTestFinished(() => {
      write.mockRestore();
      model.close();
      rmSync(folder, { recursive: true });
    });
    const [config, pairs] = [join(folder, 'pgspan.yaml'), join(folder, 'pairs.csv')];
    const embedding = { provider: 'openai', url: `${model.url}/v1`, model: 'm', api_key: apiKey };
    writeFileSync(config, stringify({ version: 1, schemas: { d: { store: 'dynamodb' } }, embedding }));
    writeFileSync(pairs, `${header}a,b@3,y\na,b@4,y\na,b@10,y\na,b@18,y\na,b@16,n\na,b@20,n`);
    await calibrate(pairs, { config, maxFalseHits: '1' });
    expect(model.requests).toHaveLength(7);
    expect(write.mock.calls.join('')).toMatchInlineSnapshot(`
      "Cosine distances by openai:m:full

        distance     same (4 pairs)                   different (2 pairs)
        0.000-0.005  ██████████████████████████ 2
        0.005-0.010
        0.010-0.015
        0.015-0.020  █████████████ 1
        0.020-0.025
      > 0.025-0.030
        0.030-0.035
        0.035-0.040                                   ██████████████████████████ 1
        0.040-0.045
        0.045-0.050  █████████████ 1
        0.050-0.055
        0.055-0.060
        0.060-0.065                                   ██████████████████████████ 1

      threshold: 0.027
      Hit rate among the same pairs: 75.0% (3 of 4)
      False-hit rate among the different pairs: 0.0% (0 of 2), and below 57.5% with 95% confidence
      "
    `);
  });
});
