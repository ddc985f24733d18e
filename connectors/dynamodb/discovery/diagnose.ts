import type { Finding } from '../../../catalog/connector.js';
import type { SchemaDeclaration } from '../../../catalog/declarations.js';
import { orError, SqlError } from '../../../catalog/errors.js';
import { tablesToShow } from '../../../catalog/naming.js';
import { ownContext } from '../../../catalog/read.js';
import type { Client } from '../client.js';
import { KeyDenied } from '../errors.js';
import { anyArnOf, decryptionOf } from '../iam.js';
import { attributeFrom, type Item } from '../model/item.js';
import { allIndexes, type Index, type Key, type VectorIndex } from '../model/layout.js';
import { all, Expressions, test } from '../plan/expression.js';
import { inParallel } from '../read/in-parallel.js';
import { Requests } from '../read/requests.js';
import { includedByName, layoutFrom, listTables, tablesAtOnce } from './tables.js';

/** Tries each action that reads use on each table and index that the schema shows. No request reads over one item. */
export async function diagnose(client: Client, schema: SchemaDeclaration, signal: AbortSignal): Promise<Finding[]> {
  const hasPatterns = schema.include.some((name) => name.includes('*')) && !schema.exclude.includes('*');
  const listed = hasPatterns ? await orError(listTables(client, signal)) : includedByName(schema);
  const tables = tablesToShow(schema, listed instanceof SqlError ? includedByName(schema) : listed);
  const sources = [...new Set(tables.map(({ source }) => source))];
  const findings = await inParallel(sources, (source) => diagnoseTable(client, source, signal), tablesAtOnce);
  return [...(hasPatterns ? [finding('ListTables', '', '*', listed)] : []), ...findings.flat()];
}

async function diagnoseTable(client: Client, table: string, signal: AbortSignal): Promise<Finding[]> {
  const layout = await orError(layoutFrom(client, table, signal));
  const arn = (layout instanceof SqlError ? undefined : layout.arn) ?? anyArnOf(table);
  const findings = [finding('DescribeTable', ` on ${table}`, arn, layout)];
  if (layout instanceof SqlError) return withKey(findings, table, undefined);

  // A GetItem that went in a shared batch would prove the wrong permission.
  const requests = new Requests(client, layout, ownContext(signal), false);
  for (const index of allIndexes(layout).filter(({ ready }) => ready)) {
    const path = index.name === undefined ? '' : `/index/${index.name}`;
    for (const [operation, probe] of Object.entries(probesOf(index, requests))) {
      findings.push(finding(operation, ` on ${table}${path}`, arn + path, await orError(probe())));
    }
  }
  return withKey(findings, table, layout.kmsKey);
}

/** DynamoDB decrypts in its caller's name, so each read has tried the key as well. */
function withKey(findings: Finding[], table: string, described: string | undefined): Finding[] {
  const problem = findings.map((each) => each.problem).find((each) => each instanceof KeyDenied);
  const key = described ?? problem?.key;
  if (key === undefined) return findings;
  return [...findings, { subject: `kms:Decrypt on the key of ${table}`, problem, needs: decryptionOf(key) }];
}

function probesOf(index: Index | VectorIndex, requests: Requests): Record<string, () => Promise<unknown>> {
  const { name: IndexName, keys } = index;
  const madeUp = ({ type }: Key): Item[string] => attributeFrom(type === 'B' ? '\\x00' : '0', type);
  const key = Object.fromEntries(keys.map((each) => [each.name, madeUp(each)]));
  const partition = keys.filter(({ role }) => role === 'partition').map((each) => test('=', [each.name], madeUp(each)));
  if ('dimensions' in index) {
    const vector = new Array<number>(index.dimensions).fill(1);
    const search = { index: index.name, vector, count: 1, condition: all(...partition), attributes: undefined };
    return { SearchVectors: () => requests.searchVectors(search) };
  }
  const expressions = new Expressions();
  const query = { KeyConditionExpression: expressions.condition(all(...partition)), ...expressions.placeholders() };
  const count = { IndexName, Select: 'COUNT', Limit: 1 } as const;
  const isTable = IndexName === undefined;
  return {
    ...(isTable && {
      GetItem: () => requests.get(key, undefined),
      BatchGetItem: () => requests.batchGet([key], undefined),
    }),
    // Without a sort key, a table's partitions are single items.
    ...((!isTable || keys.length > 1) && { Query: () => requests.page({ ...count, ...query }) }),
    Scan: () => requests.page(count),
  };
}

function finding(operation: string, where: string, resource: string, outcome: unknown): Finding {
  const action = `dynamodb:${operation}`;
  const problem = outcome instanceof SqlError ? outcome : undefined;
  return { subject: action + where, problem, needs: { action, resource } };
}
