// The checks of `pgspan doctor`.

import type * as sdk from '@aws-sdk/client-dynamodb';
import type { Finding } from '../../../catalog/connector.js';
import type { SchemaDeclaration } from '../../../catalog/declarations.js';
import { orError, SqlError } from '../../../catalog/errors.js';
import { tablesToShow } from '../../../catalog/naming.js';
import type { DynamoClient } from '../client/client.js';
import { KeyDenied } from '../client/errors.js';
import { inParallel } from '../client/in-parallel.js';
import type { Operation } from '../client/transport.js';
import { anyArnOf, decryptionOf, includedByName } from '../iam.js';
import { entityOf } from '../model/entity.js';
import { all, render, test } from '../model/expression.js';
import { allIndexes, keyFrom, namesOf, type TableIndex, type VectorIndex } from '../model/layout.js';
import { tablesAtOnce } from '../model/limits.js';

/** Tries each action that reads use on each table and index that the schema shows. No request reads over one item. */
export async function diagnose(
  client: DynamoClient,
  schema: SchemaDeclaration,
  signal: AbortSignal,
): Promise<Finding[]> {
  const hasPatterns = schema.include.some((name) => name.includes('*')) && !schema.exclude.includes('*');
  const listed = hasPatterns ? await orError(client.listTables(signal)) : includedByName(schema);
  const tables = tablesToShow(schema, listed instanceof SqlError ? includedByName(schema) : listed);

  const diagnoseTable = async (table: string): Promise<Finding[]> => {
    const layout = await orError(client.describe(table, signal));
    const arn = (layout instanceof SqlError ? undefined : layout.arn) ?? anyArnOf(table);
    const findings = [finding('DescribeTable', ` on ${table}`, arn, layout)];
    if (layout instanceof SqlError) return withKmsKey(findings, table, undefined);
    for (const index of allIndexes(layout).filter(({ ready }) => ready)) {
      const path = index.name === undefined ? '' : `/index/${index.name}`;
      for (const [operation, input] of Object.entries(probesOf(table, index))) {
        const outcome = await orError(client.send(operation as 'Scan', input as sdk.ScanInput, signal));
        findings.push(finding(operation, ` on ${table}${path}`, arn + path, outcome));
      }
    }
    const entities = tables.filter(({ source, keys }) => source === table && Object.keys(keys).length > 0);
    const patterns = entities.map((declaration) => ({
      subject: `the key patterns of ${declaration.name}`,
      problem: problemIn(entityOf(declaration, entities, layout)),
    }));
    return [...withKmsKey(findings, table, layout.kmsKey), ...patterns];
  };
  const findings = await inParallel([...new Set(tables.map(({ source }) => source))], diagnoseTable, tablesAtOnce);
  return [...(hasPatterns ? [finding('ListTables', '', '*', listed)] : []), ...findings.flat()];
}

/** DynamoDB decrypts in its caller's name, so each read has tried the key as well. */
function withKmsKey(findings: Finding[], table: string, described: string | undefined): Finding[] {
  const problem = findings.map((each) => each.problem).find((each) => each instanceof KeyDenied);
  const key = described ?? problem?.key;
  if (key === undefined) return findings;
  return [...findings, { subject: `kms:Decrypt on the key of ${table}`, problem, needs: decryptionOf(key) }];
}

/** A request of each operation that reads send to the index, for a made-up key. */
function probesOf(TableName: string, index: TableIndex | VectorIndex): Partial<Record<Operation, object>> {
  const { name: IndexName, keys } = index;
  const madeUp = keys.map(({ type }) => (type === 'B' ? '\\x00' : '0'));
  const Key = keyFrom(madeUp, keys);
  const partitionKeys = namesOf(keys.filter(({ role }) => role === 'partition'));
  const partition = all(...partitionKeys.map((name) => test('=', [name], Key[name] as sdk.AttributeValue)));
  if ('dimensions' in index) {
    const SearchVector = new Array(index.dimensions).fill({ N: '1' });
    const condition = render({ SearchConditionExpression: partition });
    return { SearchVectors: { TableName, IndexName, SearchVector, TopK: 1, ...condition } };
  }
  const Scan = { TableName, IndexName, Select: 'COUNT', Limit: 1 };
  const Query = { ...Scan, ...render({ KeyConditionExpression: partition }) };
  if (IndexName !== undefined) return { Query, Scan };
  const gets = { GetItem: { TableName, Key }, BatchGetItem: { RequestItems: { [TableName]: { Keys: [Key] } } } };
  // Without a sort key, a table's partitions are single items.
  return keys.length > 1 ? { ...gets, Query, Scan } : { ...gets, Scan };
}

function finding(operation: string, where: string, resource: string, outcome: unknown): Finding {
  const action = `dynamodb:${operation}`;
  return { subject: action + where, problem: problemIn(outcome), needs: { action, resource } };
}

function problemIn(outcome: unknown): SqlError | undefined {
  return outcome instanceof SqlError ? outcome : undefined;
}
