import { expect, test } from 'vitest';
import { dynamoClient } from '../../sandbox/dynamodb/dynalite.js';
import { dropDynamo, loadDynamo } from '../../sandbox/dynamodb/load-dynamodb.js';
import { times } from '../../sandbox/random.js';
import { failure, lines, useServer, value } from './rig.js';

const table = (era: string) => ({
  key: { id: 'S' },
  indexes: { byTeam: { key: { team: 'S' } } },
  items: times(60, (n) => ({ id: `i${n}`, team: `t${n}`, era })),
});
const rig = useServer(undefined, { dynamodb: { things: table('first') } });
/** So much that rows leave before Postgres has finished. */
const wide = "SELECT era, repeat('x', 100000) FROM things";
const erasIn = (rows: string[]) => [...new Set(rows.map((row) => row.split('|')[0]))];

async function remake(era: string) {
  const store = dynamoClient(rig.stores.dynamodb);
  await dropDynamo(store, 'things');
  await loadDynamo(store, { things: table(era) });
}

function remakeBeforePage(page: number, era: string) {
  let pages = 0;
  rig.dynamodb.intercept = async ({ operation }) => {
    if (operation === 'Scan' && ++pages === page) await remake(era);
    return undefined;
  };
}

async function connect() {
  const client = await rig.connect();
  await client.query('SET pgspan.page_size = 25');
  return client;
}

test('a scan of several pages describes its table once, and a join through an index twice', async () => {
  const client = await connect();
  const described = () => rig.dynamodb.counts().operations.DescribeTable?.requests;
  expect(await value(client, 'SELECT count(era) FROM things')).toBe('60');
  expect(described()).toBe(1);
  await client.query('SET pgspan.batch_size = 1');
  const teams = [times(5, (n) => `t${n}`)];
  expect(await lines(client, 'SELECT id FROM unnest($1::text[]) team JOIN things USING (team)', teams)).toHaveLength(5);
  expect(rig.dynamodb.counts().operations.Query?.requests).toBe(5);
  expect(described()).toBe(3);
});

test.each(['SELECT era FROM things', wide])('%s starts again if its last page is of another table', async (sql) => {
  const era = `of ${sql}`;
  remakeBeforePage(3, era);
  const rows = await lines(await connect(), sql);
  expect([rows.length, erasIn(rows)]).toEqual([60, [era]]);
});

test('where it cannot start again it fails, and the connection goes on', async () => {
  const client = await connect();
  await client.query('BEGIN; CREATE TEMP TABLE held (n int); SAVEPOINT before');
  remakeBeforePage(3, 'last');
  expect((await failure(client, wide)).code).toBe('40001');
  await client.query('ROLLBACK TO before');
  expect(await value(client, 'SELECT count(*) FROM held')).toBe('0');
  await client.query('ROLLBACK');
  expect(erasIn(await lines(client, 'SELECT era FROM things'))).toEqual(['last']);
});
