import { type Random, times } from '../../sandbox/random.js';
import type { TableShape } from '../../sandbox/reference/shapes.js';
import { Expressions, type Kind, type Scope } from './expressions.js';

export interface Write {
  readonly sql: string;
  readonly params: string[];
  readonly returns: boolean;
}

interface Relation {
  readonly sql: string;
  readonly scope: Scope;
}

const kinds: Record<string, Kind> = {
  _id: 'text',
  k: 'text',
  s: 'text',
  n: 'number',
  m: 'number',
  f: 'float',
  b: 'boolean',
  t: 'time',
  tags: 'array',
  doc: 'json',
};

/** Narrows a value to those that every table of a random world can hold in such a column. */
const storable: Partial<Record<Kind, (sql: string) => string>> = {
  text: (sql) => `nullif(left(${sql}, 8), '')`,
  number: (sql) => `trim_scale(${sql}::numeric % 1000)`,
  boolean: (sql) => sql,
  time: (sql) => `date_trunc('second', ${sql})`,
};
const storableConstants: Partial<Record<Kind, string[]>> = {
  float: ['0.5::float8', '2::float8', 'NULL::float8'],
  array: ["'{a}'::text[]", "'{a,b}'::text[]", "'{1,A}'::text[]", 'NULL::text[]'],
  json: [`'{"a": "b"}'::jsonb`, `'{"c": 1}'::jsonb`, `'{"a": "é", "c": 2}'::jsonb`, 'NULL::jsonb'],
};

/** An INSERT, UPDATE or DELETE whose outcome does not depend on the order in which it meets rows. */
export function randomWrite(random: Random, tables: readonly TableShape[], target: TableShape): Write {
  return new WriteWriter(random, tables, target).write();
}

/** A plain INSERT of any number of a table's rows under new keys, and the DELETE that keeps the target small. */
export function randomCopy(random: Random, tables: readonly TableShape[], target: TableShape): [Write, Write] {
  return new WriteWriter(random, tables, target).copy();
}

function namesOf({ columns }: TableShape): string[] {
  return columns.map(({ name }) => name).filter((name) => name in kinds);
}

function relation(table: TableShape, alias: string): Relation {
  const scope = namesOf(table).map((name) => ({ sql: `${alias}.${name}`, kind: kinds[name] }));
  return { sql: `${table.schema}.${table.name} AS ${alias}`, scope };
}

class WriteWriter {
  private readonly expressions: Expressions;
  private readonly target: Relation;
  private readonly settable: string[];

  constructor(
    private readonly random: Random,
    private readonly tables: readonly TableShape[],
    private readonly table: TableShape,
  ) {
    this.expressions = new Expressions(random);
    this.target = relation(table, 'w');
    this.settable = namesOf(table).filter((name) => !table.primaryKey.includes(name));
  }

  write(): Write {
    const { random, expressions } = this;
    const changes = [
      this.update,
      this.update,
      this.updateFrom,
      this.updateFromGroups,
      this.withSubquery,
      this.delete,
      this.deleteUsing,
    ];
    // An alias of several indexes has no one place for a new document.
    const inserts = this.table.primaryKey.includes('_index') ? [] : [this.insertValues, this.insertSelect];
    const body = random.pick([...changes, ...inserts, ...inserts, ...inserts]).call(this);
    const returned = times(random.pick([0, 0, 1, 3]), () => expressions.value(this.target.scope).sql);
    const returns = returned.length > 0;
    const sql = returns ? `${body} RETURNING ${random.chance(25) ? 'w.*' : returned.join(', ')}` : body;
    return { sql, params: expressions.params, returns };
  }

  copy(): [Write, Write] {
    const { table, target } = this;
    const from = this.random.pick(this.tables);
    const { sql, scope } = relation(from, 'r');
    const hash = `hashtext(concat_ws('|', ${from.primaryKey.map((name) => `r.${name}`)}))`;
    const newKey = (name: string): string => (kinds[name] === 'text' ? `'~' || ${hash}` : `7000000000 + ${hash}`);
    const names = this.insertedNames();
    const values = names.map((name) => (table.primaryKey.includes(name) ? newKey(name) : this.value(name, scope)));
    const insert = `INSERT INTO ${target.sql} (${names.join(', ')}) SELECT ${values.join(', ')} FROM ${sql}${this.where(scope)}`;
    const [key] = table.primaryKey;
    const isCopy = kinds[key] === 'text' ? "LIKE '~%'" : 'BETWEEN 4e9 AND 1e10';
    return [
      { sql: insert, params: this.expressions.params, returns: false },
      { sql: `DELETE FROM ${target.sql} WHERE w.${key} ${isCopy}`, params: [], returns: false },
    ];
  }

  private insertValues(): string {
    const names = this.insertedNames();
    const count = this.random.pick([1, 1, 2, 4]);
    // With several rows, which of two violations comes first would depend on when the keys are checked.
    const mayLackKey = count === 1 && this.table.schema === 'dynamodb';
    const value = (name: string): string => (mayLackKey ? this.value(name, []) : this.insertedValue(name, []));
    const rows = times(count, () => `(${names.map(value).join(', ')})`);
    return this.insert(names, `VALUES ${rows.join(', ')}`);
  }

  private insertSelect(): string {
    const names = this.insertedNames();
    const { sql, scope } = this.source();
    const values = names.map((name) => this.insertedValue(name, scope));
    const count = this.random.integer(1, 6);
    const top = `ORDER BY ${names.map((_, at) => at + 1).join(', ')} LIMIT ${count}`;
    const distinct = this.random.chance(70)
      ? `DISTINCT ON (${times(this.table.primaryKey.length, (at) => at + 1)}) `
      : '';
    return this.insert(names, `SELECT ${distinct}${values.join(', ')} FROM ${sql}${this.where(scope)} ${top}`);
  }

  private insert(names: readonly string[], rows: string): string {
    const key = `(${this.table.primaryKey.join(', ')})`;
    const scope = [...this.target.scope, ...relation(this.table, 'excluded').scope];
    const onConflict = this.expressions.oneOf(
      () => '',
      () => ` ON CONFLICT ${this.random.pick([`${key} `, ''])}DO NOTHING`,
      () => ` ON CONFLICT ${key} DO UPDATE SET ${this.assignments(scope)}${this.where(scope)}`,
    );
    return `INSERT INTO ${this.target.sql} (${names.join(', ')}) ${rows}${onConflict}`;
  }

  private update(): string {
    const { sql, scope } = this.target;
    return `UPDATE ${sql} SET ${this.assignments(scope)}${this.where(scope, this.byKey(50))}`;
  }

  private withSubquery(): string {
    const { random, expressions, target } = this;
    const { sql: from, scope } = this.source();
    const tie = expressions.joinKeys(target.scope, scope).join(random.pick([' = ', ' = ', ' < ', ' >= ']));
    const { sql: aggregate, kind } = expressions.aggregate(scope);
    const subquery = `(SELECT ${aggregate} FROM ${from}${this.where(scope, [tie])})`;
    return random.chance(70)
      ? `UPDATE ${target.sql} SET ${this.assignments([{ sql: subquery, kind }])}${this.where(target.scope, [`${subquery} IS NOT NULL`])}`
      : `DELETE FROM ${target.sql}${this.where(target.scope, [`${subquery} IS NULL`, ...this.byKey(60)])}`;
  }

  /** Several rows may match one, so none of them has a say in the new values. */
  private updateFrom(): string {
    const { sql, scope } = this.target;
    const source = this.source();
    return `UPDATE ${sql} SET ${this.assignments(scope)} FROM ${source.sql}${this.joinedWith(source.scope)}`;
  }

  private updateFromGroups(): string {
    const { sql: from, scope: inner } = this.source();
    const [outerKey, innerKey] = this.expressions.joinKeys(this.target.scope, inner);
    const { sql: aggregate, kind } = this.expressions.aggregate(inner);
    const groups = `(SELECT ${innerKey} AS c1, ${aggregate} AS c2 FROM ${from}${this.where(inner)} GROUP BY 1) g`;
    const assignments = this.assignments([{ sql: 'g.c2', kind }]);
    return `UPDATE ${this.target.sql} SET ${assignments} FROM ${groups} WHERE ${outerKey} = g.c1`;
  }

  private delete(): string {
    const { sql, scope } = this.target;
    const byKey = this.byKey(60);
    return `DELETE FROM ${sql}${this.where(scope, byKey.length > 0 ? byKey : [this.expressions.condition(scope)])}`;
  }

  private deleteUsing(): string {
    const { sql, scope } = this.source();
    return `DELETE FROM ${this.target.sql} USING ${sql}${this.joinedWith(scope)}`;
  }

  private source(): Relation {
    return relation(this.random.pick(this.tables), 'r');
  }

  private joinedWith(scope: Scope): string {
    const equality = this.expressions.joinKeys(this.target.scope, scope).join(' = ');
    return this.where([...this.target.scope, ...scope], [equality]);
  }

  private byKey(percent: number): string[] {
    if (!this.random.chance(percent)) return [];
    const names = this.table.primaryKey.filter((name) => name in kinds);
    const constants = (name: string): string =>
      times(this.random.integer(1, 3), () => this.expressions.constant(kinds[name])).join(', ');
    return names.map((name) => `w.${name} IN (${constants(name)})`);
  }

  private where(scope: Scope, required: readonly string[] = []): string {
    const conditions = [...required, ...times(this.random.pick([0, 1]), () => this.expressions.condition(scope, 1))];
    return conditions.length > 0 ? ` WHERE ${conditions.join(' AND ')}` : '';
  }

  private assignments(scope: Scope): string {
    const names = new Set(times(this.random.integer(1, 3), () => this.random.pick(this.settable)));
    return [...names].map((name) => `${name} = ${this.value(name, scope)}`).join(', ');
  }

  private insertedNames(): string[] {
    return [...this.table.primaryKey, ...this.settable.filter(() => this.random.chance(65))];
  }

  private insertedValue(name: string, scope: Scope): string {
    const value = this.value(name, scope);
    if (!this.table.primaryKey.includes(name)) return value;
    return `coalesce(${value}, ${kinds[name] === 'text' ? "'a'" : '0'})`;
  }

  private value(name: string, scope: Scope): string {
    const { random, expressions } = this;
    const kind = kinds[name];
    const narrow = storable[kind];
    if (!narrow) return random.pick(storableConstants[kind]);
    const columns = scope.filter((column) => column.kind === kind);
    if (columns.length === 0 || random.chance(30)) return narrow(expressions.constant(kind));
    const column = random.pick(columns);
    const derived = expressions.value([column]);
    return narrow(derived.kind === kind ? derived.sql : column.sql);
  }
}
