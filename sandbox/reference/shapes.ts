import type { RunningPgspan } from '../pgspan.js';

export interface TableShape {
  readonly schema: 'dynamodb' | 'opensearch';
  readonly name: string;
  readonly columns: readonly { readonly name: string; readonly type: string }[];
  readonly primaryKey: readonly string[];
}

const shapesQuery = `
  SELECT json_build_object(
    'schema', n.nspname,
    'name', c.relname,
    'columns', json_agg(json_build_object('name', a.attname, 'type', format_type(a.atttypid, NULL)) ORDER BY a.attnum),
    'primaryKey', coalesce(json_agg(a.attname) FILTER (WHERE a.attnum = ANY (k.conkey)), '[]')) AS shape
  FROM pg_class c
  JOIN pg_namespace n ON n.oid = c.relnamespace
  JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
  LEFT JOIN pg_constraint k ON k.conrelid = c.oid AND k.contype = 'p'
  WHERE n.nspname IN ('dynamodb', 'opensearch') AND c.relkind = 'r'
  GROUP BY n.nspname, c.relname
  ORDER BY n.nspname, c.relname`;

/** Names, types and keys are all that the reference takes from pgspan. */
export async function tableShapes(pgspan: RunningPgspan): Promise<TableShape[]> {
  const client = await pgspan.connect();
  const { rows } = await client.query(shapesQuery).finally(() => client.end());
  return rows.map(({ shape }) => JSON.parse(shape));
}
