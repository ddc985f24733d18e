import { parse as parseArray } from 'postgres-array';
import { SqlError, SqlState } from '../../catalog/errors.js';
import type { Column, Row, Value } from '../../catalog/table.js';
import { arrayLiteral } from '../../catalog/values/array-literal.js';
import type { Change, Contents } from '../../catalog/writing.js';
import { printedScalar } from '../plan/constants.js';
import { type Target, unsupported } from './target.js';

/** A change, and the record as it then is. */
export interface Difference {
  readonly change: Change;
  /** By column; a deleted record has only its key. */
  readonly after: ReadonlyMap<string, Contents>;
}

function unholdable(target: Target, column: Column, what: string): SqlError {
  const { schema, name: table } = target.table.source.table;
  const hint = 'Stores hold finite numbers, times in the years 1 to 9999, and plain lists.';
  return new SqlError(SqlState.dataException, `${schema}.${table} cannot hold ${what} in the column "${column.name}"`, {
    hint,
  });
}

function contentsOf(text: string, column: Column, target: Target): Contents {
  const scalar = (printed: string): Value => {
    // A real is spelled as the real that it is, not as the double that it is compared as.
    const value =
      column.type === 'real' ? printedScalar('double precision', printed) : printedScalar(column.type, printed);
    if (value === undefined) throw unholdable(target, column, `the value ${printed.slice(0, 40)}`);
    return value;
  };
  if (!column.array) return scalar(text);
  if (text.startsWith('{{') || text.startsWith('['))
    throw unholdable(target, column, 'an array with several dimensions or with bounds');
  return (parseArray(text) as (string | null)[]).map((element) => (element === null ? null : scalar(element)));
}

/** Reads a row of `differenceSql`. */
export function differenceOf([version = null, gone, changed, ...values]: Row, target: Target): Difference {
  const { source } = target.table;
  const { columns, primaryKey } = source.table;
  const kind = version === null ? 'insert' : gone === 't' ? 'delete' : 'update';
  if ((kind === 'insert' && target.command === 'update') || (kind === 'delete' && target.command !== 'delete')) {
    throw unsupported(
      `the primary key of a record of ${source.table.schema}.${source.table.name} cannot be changed`,
      'Delete the row and insert another.',
    );
  }
  const after = new Map<string, Contents>();
  const contents = new Map<string, Contents>();
  for (const [index, column] of columns.entries()) {
    const text = values[index] ?? null;
    const value = text === null ? null : contentsOf(text, column, target);
    if (value !== null) after.set(column.name, value);
    if (kind === 'update' && changed?.[index] === '1') contents.set(column.name, value);
  }
  const key = primaryKey.map((name) => after.get(name) as Value);
  const dependsOn = [...new Set([...target.dependsOn, ...contents.keys()])];
  return {
    after,
    change: {
      source,
      kind,
      key,
      contents: kind === 'insert' ? after : contents,
      version: version ?? undefined,
      dependsOn,
    },
  };
}

export function asValue(contents: Contents | undefined): Value | null {
  return typeof contents === 'object' && contents !== null ? arrayLiteral(contents) : (contents ?? null);
}
