import { quoteName } from '../../../catalog/ddl.js';
import { SqlError, SqlState } from '../../../catalog/errors.js';
import type { Change } from '../../../catalog/writing.js';
import type { Reason } from './delivery.js';

/** The error for changes that DynamoDB turned down. A conflict comes first, since it may be the cause of the others. */
export function refusalOf(changes: readonly Change[], reasons: readonly Reason[]): SqlError {
  const errors = changes.flatMap((change, at) => errorFor(change, reasons[at] ?? {}) ?? []);
  return errors.find(({ code }) => code === SqlState.serializationFailure) ?? (errors[0] as SqlError);
}

function errorFor(change: Change, { Code = 'None', Message }: Reason): SqlError | undefined {
  if (Code === 'None') return undefined;
  const { schema, name: table, primaryKey } = change.source.table;
  const names = primaryKey.map((name) => (/^[a-z_][a-z_\d]*$/.test(name) ? name : quoteName(name)));
  const key = `Key (${names.join(', ')})=(${change.key.join(', ')})`;
  if (Code === 'ConditionalCheckFailed' && change.kind === 'insert') {
    const constraint = `${table.slice(0, new TextEncoder().encodeInto(table, new Uint8Array(58)).read)}_pkey`;
    return new SqlError(SqlState.uniqueViolation, `duplicate key value violates unique constraint "${constraint}"`, {
      detail: `${key} already exists.`,
      schema,
      table,
      constraint,
    });
  }
  if (Code === 'ConditionalCheckFailed' || Code === 'TransactionConflict') {
    return new SqlError(SqlState.serializationFailure, 'could not serialize access due to concurrent update', {
      detail: `Another writer got to a row of ${schema}.${table} first.`,
      hint: 'Run the transaction again.',
      schema,
      table,
    });
  }
  return new SqlError(SqlState.dataException, `DynamoDB refused a write to ${schema}.${table}: ${Message ?? Code}`, {
    hint: 'If the table or its indexes have changed, run SELECT pgspan.refresh().',
    schema,
    table,
  });
}
