import { expect, test } from 'vitest';
import { failure, lines, useServer, value } from './rig.js';

const rig = useServer(undefined, {
  dynamodb: {
    LineItems: {
      key: { itemId: 'S' },
      items: [{ itemId: 'a', unitPrice: 2, code: 'lower', Code: 'upper', Ref: 1, REF: 2 }],
    },
    other: { key: { itemId: 'S' }, items: [{ itemId: 'a', rEF: 3, prénomÉtat: 'x' }] },
  },
  opensearch: { empty: { fields: { k: 'keyword' }, documents: [] } },
});

test.each([
  ['SELECT itemId, UNITPRICE FROM lineitems', 'a|2'],
  ['SELECT LineItems.unitPrice FROM dynamodb.LineItems', '2'],
  ['SELECT dynamodb.lineitems.unitprice FROM lineitems', '2'],
  ['SELECT Code, "Code" FROM lineitems', 'lower|upper'],
  ['SELECT o.ref FROM lineitems l, other o', '3'],
  ['SELECT itemId FROM lineitems JOIN other USING (itemId)', 'a'],
  ['SELECT unitPrice FROM (SELECT unitPrice FROM lineitems) inner_query ORDER BY unitPrice', '2'],
  ['SELECT unitPrice FROM lineitems, (SELECT 9 AS unitPrice) own', '9'],
  ["SELECT 'é😀', prénomÉtat FROM other", 'é😀|x'],
  ['CREATE TEMP VIEW v AS SELECT unitPrice FROM lineitems; TABLE v', '2'],
  [
    `CREATE TEMP TABLE t ("itemId" text, "unitPrice" int, PRIMARY KEY ("itemId", "unitPrice"));
    INSERT INTO t VALUES ('a', 1) ON CONFLICT (itemId, unitPrice) DO NOTHING RETURNING itemId`,
    'a',
  ],
  [
    'SELECT unitPrice, count(*) FROM lineitems GROUP BY unitPrice; SELECT lag(unitPrice) IGNORE NULLS OVER () FROM lineitems',
    'NULL',
  ],
])('%s', async (sql, expected) => {
  expect(await value(await rig.connect(), sql)).toBe(expected);
});

test('a column keeps its own spelling in the result', async () => {
  const { fields } = await (await rig.connect()).query('SELECT unitprice FROM lineitems WHERE itemid = $1', ['a']);
  expect(fields.map(({ name }) => name)).toEqual(['unitPrice']);
});

test('a quoted name is exact', async () => {
  const client = await rig.connect();
  expect((await failure(client, 'SELECT "unitprice" FROM lineitems')).code).toBe('42703');
  expect((await failure(client, 'SELECT 1 FROM "lineitems"')).code).toBe('42P01');
});

test('a name with two spellings is an error that gives both', async () => {
  const error = await failure(await rig.connect(), 'SELECT ref FROM lineitems');
  expect(error).toMatchObject({ code: '42702', position: '8' });
  expect(error.hint).toMatch(/"REF" or "Ref"|"Ref" or "REF"/);
});

test.each([
  "SELECT 'é😀'; SELECT itemId, unitPrice, wrong FROM ONLY lineitems",
  'COPY (SELECT itemId, wrong FROM lineitems) TO STDOUT',
  'COPY lineitems TO STDOUT (wrong)',
  'SELECT 1; SELECT itemId FROM lineitems l wrong',
])('the position of an error is in the text as it was sent: %s', async (sql) => {
  const { position } = await failure(await rig.connect(), sql);
  expect([...sql].slice(position - 1).join('')).toMatch(/^wrong/);
});

test('a syntax error anywhere runs none of the text', async () => {
  const client = await rig.connect();
  await failure(client, "SET application_name = 'ran'; COMMIT; SELEC 1");
  expect(await lines(client, 'SHOW application_name')).toEqual(['']);
});
