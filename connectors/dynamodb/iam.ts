// What an IAM policy must allow. It loads no SDK.
import type { Role } from '../../catalog/access.js';
import type { Finding, Need } from '../../catalog/connector.js';
import type { SchemaDeclaration } from '../../catalog/declarations.js';
import { mayWrite } from '../../catalog/grants.js';
import { tablesToShow } from '../../catalog/naming.js';

/** IAM judges a transaction by the actions within it. */
export const writeActions = ['PutItem', 'UpdateItem', 'DeleteItem', 'ConditionCheckItem'].map(
  (name) => `dynamodb:${name}`,
);

/** Reads and writes need kms:Decrypt on a customer managed key. A key that AWS manages cannot be told from one. */
export function decryptionOf(kmsKey: string): Need {
  return { action: 'kms:Decrypt', resource: kmsKey };
}

/** The tables that are named outright, and so need no permission to list. */
export function includedByName({ include }: SchemaDeclaration): string[] {
  return include.filter((pattern) => !pattern.includes('*'));
}

/** For a table that could not be described. */
export function anyArnOf(table: string): string {
  return `arn:*:dynamodb:*:*:table/${table}`;
}

/** What reads were found to need, and the write actions on each DynamoDB table behind a table that a role may write. */
export function tableNeeds(
  declaration: SchemaDeclaration,
  findings: readonly Finding[],
  roles: readonly Role[],
): Need[] {
  const reads = findings.flatMap(({ needs }) => needs ?? []);
  const described = reads.filter(({ action }) => action === 'dynamodb:DescribeTable');
  const arns = new Map(described.map(({ resource }) => [resource.replace(/^.*?:table\//, ''), resource]));
  const writes = tablesToShow(declaration, arns.keys())
    .filter(({ name }) => roles.some((role) => mayWrite(role, { schema: declaration.name, name })))
    .flatMap(({ source }) => arns.get(source) ?? [])
    .flatMap((resource) => writeActions.map((action) => ({ action, resource })));
  return [...reads, ...writes];
}
