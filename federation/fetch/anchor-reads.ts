import { SqlError, SqlState } from '../../catalog/errors.js';
import type { ReadContext, Reader, ScanPlan, Sink } from '../../catalog/read.js';
import type { Source } from '../../catalog/source.js';
import type { Row } from '../../catalog/table.js';

/** The row that gives a search its vector is read twice, for the search and for Postgres. Both must get one vector. */

/** For each statement, the vectors of the reads that found one row, by table, column and filter. */
const vectorsRead = new WeakMap<object, Map<string, unknown>>();

export function readComparingVectors(source: Source, plan: ScanPlan, context: ReadContext, sink: Sink): Reader {
  const { schema, name: table, columns } = source.table;
  const { statement } = context;
  const { request } = plan;
  const vectors = columns.filter(({ name, type }) => type === 'vector' && request.columns.includes(name));
  if (!statement || vectors.length === 0 || request.filter.length === 0) return source.read(plan, context, sink);

  const first: Row[] = [];
  const reader = source.read(plan, context, (page) => {
    first.push(...page.rows.slice(0, 2 - first.length));
    sink(page);
  });
  const compare = (row: Row): void => {
    const known = vectorsRead.get(statement) ?? new Map<string, unknown>();
    vectorsRead.set(statement, known);
    for (const { name } of vectors) {
      const key = JSON.stringify([schema, table, name, request.filter]);
      const vector = row[request.columns.indexOf(name)];
      if (!known.has(key)) known.set(key, vector);
      if (known.get(key) === vector) continue;
      throw new SqlError(SqlState.serializationFailure, 'could not serialize access due to concurrent update', {
        detail: `A vector of ${schema}.${table} changed between two reads of its row.`,
        hint: 'Run the statement again.',
      });
    }
  };
  return {
    ranOut: reader.ranOut?.bind(reader),
    close: () => reader.close(),
    async advance(rows) {
      const more = await reader.advance(rows);
      if (first.length === 1 && !more) compare(first[0] as Row);
      return more;
    },
  };
}
