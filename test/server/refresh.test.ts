import { PutItemCommand } from '@aws-sdk/client-dynamodb';
import { describe, expect, test } from 'vitest';
import { dynamoClient } from '../../sandbox/dynamodb/dynalite.js';
import { loadDynamo } from '../../sandbox/dynamodb/load-dynamodb.js';
import { failure, lines, until, useServer, value } from './rig.js';

const fixture = {
  dynamodb: { notes: { key: { id: 'S' }, items: [{ id: 'a', size: 1 }] } },
  opensearch: { tags: { fields: { k: 'keyword' }, documents: [{ k: 'a' }] } },
};

const addTable = (rig, name) =>
  loadDynamo(dynamoClient(rig.stores.dynamodb), { [name]: { key: { id: 'N' }, items: [{ id: 7 }] } });

describe('on request', () => {
  const rig = useServer(undefined, fixture);

  test('new tables and attributes appear, and open connections, cursors and object ids survive', async () => {
    const [client, reader] = [await rig.connect(), await rig.connect()];
    const oid = await value(client, "SELECT 'notes'::regclass::oid");
    await client.query({ name: 'all', text: 'SELECT * FROM notes' });
    await reader.query('BEGIN; DECLARE c CURSOR FOR SELECT * FROM notes');
    await addTable(rig, 'fresh');
    const Item = { id: { S: 'b' }, colour: { S: 'red' } };
    await dynamoClient(rig.stores.dynamodb).send(new PutItemCommand({ TableName: 'notes', Item }));
    expect((await failure(client, 'TABLE fresh')).hint).toContain('pgspan.refresh()');
    expect(await value(client, "SELECT _extra->>'colour' FROM notes WHERE id = 'b'")).toBe('red');

    expect(await value(client, 'SELECT pgspan.refresh()')).toBe('tables added: 1, columns added: 3');
    expect(await value(client, 'SELECT id FROM fresh')).toBe('7');
    expect(await lines(client, 'SELECT id, size, colour, _extra FROM notes ORDER BY 1')).toEqual([
      'a|1|NULL|NULL',
      'b|NULL|red|NULL',
    ]);
    expect(await value(client, "SELECT 'notes'::regclass::oid")).toBe(oid);
    expect((await failure(client, { name: 'all', text: 'SELECT * FROM notes' })).message).toBe(
      'cached plan must not change result type',
    );
    expect(await value(reader, 'FETCH ALL FROM c')).toBe('a|1|NULL');
    expect(await value(reader, 'COMMIT; SELECT id FROM fresh')).toBe('7');
  });

  test('a store that is down keeps its tables, and is named', async () => {
    const client = await rig.connect();
    rig.opensearch.intercept = () => ({ status: 403, body: { error: { type: 'security_exception', reason: 'no' } } });
    expect(await value(client, 'SELECT pgspan.refresh()')).toMatch(/opensearch/i);
    rig.opensearch.intercept = undefined;
    expect(await value(client, 'SELECT k FROM tags')).toBe('a');
  });
});

describe('on a schedule', () => {
  const rig = useServer((config) => ({ ...config, refresh_seconds: 1 }), fixture);

  test('a new table appears by itself', async () => {
    const client = await rig.connect();
    await addTable(rig, 'later');
    await until(async () => (await value(client, "SELECT to_regclass('later')")) !== 'NULL');
    expect(await value(client, 'SELECT id FROM later')).toBe('7');
  });
});
