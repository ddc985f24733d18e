import { expect, it } from 'vitest';
import { owner } from '../../../catalog/access.js';
import { storeOf } from '../../../connectors/registry.js';
import { policiesFor } from '../../../src/commands/iam-policy.js';
import { parseConfig } from '../../../src/config/load.js';
import { signal } from './harness.js';
import { WritableStore } from './write-harness.js';

const store = new WritableStore();

it('allows writes on just the tables behind those that may be written, without trying any', async () => {
  for (const name of ['app', 'logs', 'users']) await store.create(name, { key: ['pk:S'] }, []);
  const yaml = '{ version: 1, schemas: { data: { store: dynamodb, tables: { orders: { source: app } } } } }';
  const { schemas } = parseConfig(yaml, {});
  const findings = await store.connect().diagnose(signal);
  const grants = [
    { schema: 'data', table: 'orders', write: true },
    { schema: '*', table: 'user*', write: true },
    { schema: 'data', table: 'logs' },
    { schema: 'other', table: '*', write: true },
  ];
  const roles = [{ ...owner.role, grants }];
  const [policy] = policiesFor(schemas.map((schema) => storeOf(schema).permissions(schema, findings, roles))).values();
  const writes = ['PutItem', 'UpdateItem', 'DeleteItem', 'ConditionCheckItem'].map((name) => `dynamodb:${name}`);
  expect(policy).toMatchObject({
    Statement: [
      { Resource: ['*'] },
      {
        Action: expect.arrayContaining(writes),
        Resource: [/app$/, /users$/].map((name) => expect.stringMatching(name)),
      },
      { Action: expect.not.arrayContaining(['dynamodb:PutItem']), Resource: [expect.stringMatching(/logs$/)] },
    ],
  });
  expect(store.writes).toEqual([]);
});
