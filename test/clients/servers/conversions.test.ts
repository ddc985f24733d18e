import { afterAll, beforeAll, expect, test } from 'vitest';
import { encodingNamed } from '../../../federation/encodings/encoding.js';
import { Cleanup } from '../../../sandbox/cleanup.js';
import { useShop } from '../harness.js';
import { startPostgres } from './postgres.js';
import { connect } from './server.js';

const shop = useShop({ data: { dynamodb: { unused: { key: { id: 'S' }, items: [] } } } });
const cleanup = new Cleanup();
afterAll(() => cleanup.run());

/** For each pair of encodings, 128 texts: letters of several scripts, or bytes that may be anything. */
const outcomesSql = `
  CREATE FUNCTION pg_temp.outcome(source bytea, one name, other name) RETURNS text LANGUAGE plpgsql AS $$
  BEGIN
    RETURN encode(convert(source, one, other), 'hex');
  EXCEPTION WHEN data_exception THEN RETURN SQLSTATE || ' ' || SQLERRM;
  END $$;
  SELECT one, other, source, pg_temp.outcome(source, one, other)
  FROM pg_conversion, pg_encoding_to_char(conforencoding) one, pg_encoding_to_char(contoencoding) other,
    generate_series(0, 127) n, set_byte(decode(md5(n::text), 'hex'), 0, 128 + n) noise,
    LATERAL (SELECT CASE one
      WHEN 'UTF8' THEN convert_to(chr((ARRAY[128 + n * 13, 19968 + n * 97, 1000 + n])[1 + n % 3]), 'UTF8')
      ELSE substr(set_byte(noise, 1, get_byte(noise, 1) | (n % 4 > 0)::int * 160), 1, (ARRAY[1, 4, 2, 2, 2])[1 + n % 5])
    END AS source) texts
  WHERE 'MULE_INTERNAL' NOT IN (one, other) ORDER BY 1, 2, 3`;

async function outcomesOn(url: string) {
  const results = await (await connect(url, cleanup)).query(outcomesSql);
  return results[1].rows;
}

let expected: Awaited<ReturnType<typeof outcomesOn>>;
beforeAll(async () => {
  expected = await outcomesOn(await startPostgres(cleanup));
  expect(expected.length).toBeGreaterThan(10_000);
});

test('SQL converts as Postgres does, errors included', async () => {
  const found = await outcomesOn(shop.url);
  const differing = expected.filter(({ outcome }, place) => outcome !== found[place]?.outcome);
  expect(differing.slice(0, 10).map((row) => [row, found[expected.indexOf(row)]])).toEqual([]);
});

test("so does the conversion of a client's statements and errors", () => {
  for (const { one, other, source, outcome } of expected) {
    if (source.includes(0) || ![one, other].includes('UTF8')) continue;
    let found: string;
    try {
      const converted =
        one === 'UTF8' ? encodingNamed(other).encode(String(source)) : encodingNamed(one).decode(source);
      found = Buffer.from(converted).toString('hex');
    } catch ({ code, message }) {
      found = `${code} ${message}`;
    }
    // convert() checks the whole text first, whereas a client's text fails at its first bad character of either kind.
    if (outcome.startsWith('22021 ') && source.length > 1) expect(found).toMatch(/^22(021|P05) /);
    else expect(found, `${one} to ${other}`).toBe(outcome);
  }
  const [encoding, long] = [encodingNamed('GB18030'), '😀é'.repeat(200_000)];
  expect(encoding.decode(encoding.encode(long)) === long).toBe(true);
});
