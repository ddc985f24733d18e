import { expect, test } from 'vitest';
import { failure, useServer, value } from './rig.js';

const rig = useServer(undefined, {
  dynamodb: {},
  opensearch: { posts: { fields: { tags: 'keyword', n: 'integer' }, documents: [{ tags: ['x', null, 'y'], n: 1 }] } },
});

test('a null element of an array never becomes the text NULL', async () => {
  const client = await rig.connect();
  await client.query('SET array_nulls = false');
  expect(await failure(client, 'SELECT tags FROM posts')).toMatchObject({ code: '0A000', hint: 'RESET array_nulls.' });
  expect(await value(client, 'SELECT n FROM posts')).toBe('1');
  await client.query('RESET array_nulls');
  expect(await value(client, 'SELECT tags FROM posts')).toBe('{x,NULL,y}');
});
