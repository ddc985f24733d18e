import type { User } from '../../catalog/access.js';
import type { MaterializedViewDeclaration } from '../../catalog/declarations.js';
import type { Grantable } from '../../catalog/grants.js';
import { qualifiedName, quoteText } from '../../catalog/quoting.js';
import type { Engine } from '../engine/engine.js';
import { devicePath, feedRelation } from '../postgres/template.js';
import { grantDdl } from './ddl.js';

/** A materialized view as Postgres holds it: like a store table, it is empty and has a child that reads a feed. */
export interface InstalledView extends Grantable {
  /** With every name qualified and `*` spelled out, so that tables and columns found later cannot change its meaning. */
  readonly select: string;
  readonly device: number;
  readonly oid: number;
}

export const viewSchema = 'public';

function viewDdl({ name, refreshSeconds }: MaterializedViewDeclaration, select: string, device: number): string {
  const view = qualifiedName({ schema: viewSchema, name });
  const update = (relation: string, values: string): string =>
    `UPDATE pg_catalog.pg_class SET ${values} WHERE oid = ${quoteText(relation)}::regclass`;
  const when = refreshSeconds > 0 ? `every ${refreshSeconds} seconds` : 'on request';
  return `
    CREATE MATERIALIZED VIEW ${view} AS ${select}
    WITH NO DATA;
    COMMENT ON MATERIALIZED VIEW ${view} IS 'Refreshed ${when}. Its age is in pgspan.materialized_views.';
    -- Only a table can be given a child, but the planner follows that of any relation.
    ${update(view, "relkind = 'r'")};
    CREATE FOREIGN TABLE ${feedRelation(device)} () INHERITS (${view})
      SERVER pgspan OPTIONS (filename '${devicePath(device)}', format 'binary');
    ${update(view, "relkind = 'm', relispopulated = true")};
    ${update(feedRelation(device), 'relpages = 1, reltuples = 1')};
    SET LOCAL search_path = '';
    SELECT oid, pg_get_viewdef(oid),
      to_json(ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum))
    FROM pg_class c WHERE oid = ${quoteText(view)}::regclass`;
}

/** `select` is known to be one statement, without a semicolon. */
export async function installMaterializedView(
  engine: Engine,
  declaration: MaterializedViewDeclaration,
  select: string,
  device: number,
  users: readonly User[],
): Promise<InstalledView> {
  const [oid, definition, columns] = (await engine.query(viewDdl(declaration, select, device)))[0] as [
    string,
    string,
    string,
  ];
  const view = {
    schema: viewSchema,
    name: declaration.name,
    columns: (JSON.parse(columns) as string[]).map((name) => ({ name })),
    select: definition.replace(/;$/, ''),
    device,
    oid: Number(oid),
  };
  await engine.query(users.flatMap((user) => grantDdl(view, user, false)).join(';'));
  return view;
}
