import { extraColumn, type Row, type Table } from '../../catalog/table.js';
import { parseExactly } from '../../catalog/values/exact-json.js';
import { jsonText } from '../../catalog/values/json.js';
import { isMarked } from '../../catalog/values/marked.js';
import type { StoredObject } from '../../catalog/values/stored.js';

/** For a role with a grant of some columns: `_extra` without the malformed values, which may be those of other columns. */
export function withoutMalformed(
  rows: readonly Row[],
  columns: readonly string[],
  { malformedMember }: Table,
): readonly Row[] {
  const at = columns.indexOf(extraColumn);
  if (malformedMember === undefined || at < 0) return rows;
  return rows.map((row) => {
    const extra = row[at];
    if (isMarked(extra) || !extra?.includes(malformedMember)) return row;
    const { [malformedMember]: _, ...rest } = parseExactly(extra) as StoredObject;
    return row.with(at, Object.keys(rest).length > 0 ? jsonText(rest) : null);
  });
}
