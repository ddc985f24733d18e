import { serialize } from 'pg-protocol';
import type { User } from '../../catalog/access.js';
import type { MaterializedViewDeclaration, ViewDeclaration } from '../../catalog/declarations.js';
import { SqlError, SqlState } from '../../catalog/errors.js';
import type { Engine } from '../engine/engine.js';
import { firstStoreDevice } from '../functions/index.js';
import type { StoreTable } from '../plan/plan-tree.js';
import { correctSpelling, isUnknownName, type Spellings } from '../sql/spelling.js';
import { parseStatements } from '../sql/statements.js';
import { viewDdl } from './ddl.js';
import { installMaterializedView, viewSchema } from './install-materialized-view.js';
import { dropPlaceholders, installPlaceholders, type Name, placeholderIn, qualifyHint } from './placeholders.js';
import { spellingsOf, type Unreadable, type Views } from './snapshot.js';

/** Puts the configured views into a worker that is still a superuser. */

export interface DeclaredViews {
  readonly views: readonly ViewDeclaration[];
  readonly materializedViews: readonly MaterializedViewDeclaration[];
  readonly users: readonly User[];
}

interface Pending extends ViewDeclaration {
  /** The configuration's key. */
  readonly section: string;
  create(select: string): Promise<void>;
}

/** Materialized views take the first of the stores' devices. */
export function firstTableDevice({ materializedViews }: DeclaredViews): number {
  return firstStoreDevice + materializedViews.length;
}

async function checkedSelect(engine: Engine, sql: string, spellings: Spellings): Promise<string> {
  const check = async (text: string): Promise<Error | undefined> =>
    (await engine.setUp(Buffer.concat([serialize.parse({ text }), serialize.sync()]))).error;
  const [statement, ...others] = parseStatements(sql, () => true);
  if (statement?.kind !== 'query' || others.length > 0)
    throw new SqlError(SqlState.syntaxError, 'it must be one SELECT');
  // Parse refuses a second statement, which keeps the text inside the view's definition.
  const error = await check(statement.text.sql);
  if (error && !isUnknownName(error)) throw error;
  return (error ? await correctSpelling(statement.text, error, spellings, check) : statement.text).sql;
}

function failureOf({ name, section }: Pending, cause: Error): Unreadable {
  const absent = placeholderIn(cause);
  const reason = absent === undefined ? cause.message : `"${absent}" may mean a relation that is absent at present`;
  const hint = `Correct ${section}.${name} in the configuration.${absent === undefined ? '' : ` ${qualifyHint}`}`;
  const error = new SqlError(SqlState.configFileError, `the view "${name}" cannot be created: ${reason}`, { hint });
  return { schema: viewSchema, table: name, error };
}

/** Any other fault may depend on what a sample happened to hold, even one with this SQLSTATE, such as a ragged UNION. */
function isMalformed(cause: Error): boolean {
  if (!(cause instanceof SqlError) || cause.code !== SqlState.syntaxError) return false;
  return cause.fields.routine === undefined || cause.fields.routine === 'scanner_yyerror';
}

/** Returns all views, old and new, why the others cannot be created, and the placeholders that it made for those. */
export async function installViews(
  engine: Engine,
  declared: DeclaredViews,
  tables: readonly StoreTable[],
  before: Views = { plain: [], materialized: [] },
): Promise<{ views: Views; failures: Unreadable[]; placeholders: Name[] }> {
  // A view goes with a table that is dropped or made anew.
  const left = await engine.query(`SELECT relname FROM pg_class WHERE relnamespace = '${viewSchema}'::regnamespace`);
  const isLeft = (name: string): boolean => left.some(([other]) => other === name);
  const views = {
    plain: before.plain.filter(isLeft),
    materialized: before.materialized.filter(({ name }) => isLeft(name)),
  };
  const plain = declared.views.map((view) => ({
    ...view,
    section: 'views',
    async create(select: string): Promise<void> {
      await engine.query(viewDdl(view.name, select));
      views.plain.push(view.name);
    },
  }));
  const materialized = declared.materializedViews.map((view, place) => ({
    ...view,
    section: 'materialized_views',
    async create(select: string): Promise<void> {
      const device = firstStoreDevice + place;
      views.materialized.push(await installMaterializedView(engine, view, select, device, declared.users));
    },
  }));
  const placeholdersOf = ({ name }: Pending): Name[] =>
    tables.some(({ source }) => source.table.name === name) ? [{ schema: viewSchema, name }] : [];
  const failures = new Map<Pending, Unreadable>();
  let pending: Pending[] = [...plain, ...materialized].filter(({ name }) => !isLeft(name));
  // Each kind may read the other, so those that fail are tried again for as long as any succeeds.
  for (;;) {
    for (const view of pending) {
      if (failures.delete(view)) await dropPlaceholders(engine, placeholdersOf(view));
      try {
        await view.create(await checkedSelect(engine, view.sql, spellingsOf(tables, views)));
      } catch (cause) {
        const failure = failureOf(view, cause as Error);
        if (isMalformed(cause as Error)) throw failure.error;
        failures.set(view, failure);
        await installPlaceholders(engine, placeholdersOf(view));
      }
    }
    if (failures.size === pending.length)
      return { views, failures: [...failures.values()], placeholders: pending.flatMap(placeholdersOf) };
    pending = [...failures.keys()];
  }
}
