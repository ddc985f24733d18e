import { CreateTableCommand, GetItemCommand, PutItemCommand, ScanCommand } from '@aws-sdk/client-dynamodb';
import { expect, onTestFinished, test } from 'vitest';
import { dynamoClient, startDynalite } from '../../sandbox/dynamodb/dynalite.js';
import { startRelay } from '../../sandbox/relay.js';
import { openSearchUrl } from './opensearch.js';

test('counts the items that DynamoDB scanned, not those it returned', async () => {
  const dynalite = await startDynalite();
  const relay = await startRelay(dynalite.endpoint);
  onTestFinished(() => relay.close().then(dynalite.close));
  const TableName = 'things';
  await dynalite.client.send(
    new CreateTableCommand({
      TableName,
      KeySchema: [{ AttributeName: 'id', KeyType: 'HASH' }],
      AttributeDefinitions: [{ AttributeName: 'id', AttributeType: 'S' }],
      BillingMode: 'PAY_PER_REQUEST',
    }),
  );
  for (const S of ['a', 'b', 'c']) await dynalite.client.send(new PutItemCommand({ TableName, Item: { id: { S } } }));

  const client = dynamoClient(relay.url);
  await client.send(new ScanCommand({ TableName, FilterExpression: 'attribute_exists(nothing)' }));
  for (const S of ['a', 'z']) await client.send(new GetItemCommand({ TableName, Key: { id: { S } } }));

  expect(relay.counts()).toEqual({
    requests: 3,
    records: 4,
    operations: { Scan: { requests: 1, records: 3 }, GetItem: { requests: 2, records: 1 } },
  });
});

test('counts documents, tracks points in time and can alter an answer', async () => {
  const relay = await startRelay(openSearchUrl());
  const index = `relay-${process.pid}`;
  const call = async (method, path, body?) => {
    const headers = { 'content-type': 'application/json' };
    return (await fetch(relay.url + path, { method, headers, body: JSON.stringify(body) })).json();
  };
  onTestFinished(() => call('DELETE', `/${index}`).then(relay.close));
  await call('PUT', `/${index}/_doc/1?refresh=true`, { word: 'é' });

  const { pit_id } = await call('POST', `/${index}/_search/point_in_time?keep_alive=1m`);
  expect([...relay.openPits]).toEqual([pit_id]);
  relay.intercept = async (request, forward) => {
    if (request.operation !== 'search') return undefined;
    const answer = await forward();
    return { ...answer, body: { ...JSON.parse(answer.body), timed_out: true } };
  };
  expect(await call('POST', '/_search', { pit: { id: pit_id } })).toMatchObject({ timed_out: true });
  await call('DELETE', '/_search/point_in_time', { pit_id: [pit_id] });

  expect(relay.openPits.size).toBe(0);
  expect(relay.counts().operations.search).toEqual({ requests: 1, records: 1 });
});
