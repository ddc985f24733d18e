import { type Random, times } from '../../sandbox/random.js';
import type { TableShape } from '../../sandbox/reference/shapes.js';
import type { Case } from '../../sandbox/reference/suite.js';
import { type Expression, Expressions, type Kind, type Scope } from './expressions.js';

interface Relation {
  readonly sql: string;
  readonly scope: Scope;
}

interface Select {
  readonly sql: string;
  readonly kinds: readonly Kind[];
}

const kindsByType: Record<string, Kind> = {
  text: 'text',
  numeric: 'number',
  smallint: 'number',
  integer: 'number',
  bigint: 'number',
  real: 'float',
  'double precision': 'float',
  boolean: 'boolean',
  'timestamp with time zone': 'time',
  'text[]': 'array',
  jsonb: 'json',
};

/** A SELECT that has one right answer, but for the choice of rows under an outermost LIMIT without ORDER BY. */
export function randomStatement(random: Random, tables: readonly TableShape[]): Pick<Case, 'sql' | 'params'> {
  const writer = new StatementWriter(random, tables);
  // In a simple statement nothing hides a wrong row, so there are many of those.
  const { sql } = writer.select(random.pick([0, 2]), []);
  const { params } = writer.expressions;
  const limit =
    /(LIMIT \d+( OFFSET \d+)?|WITH TIES)$/.test(sql) || random.chance(80) ? '' : ` LIMIT ${random.integer(0, 6)}`;
  return { sql: sql + limit, ...(params.length > 0 && { params }) };
}

class StatementWriter {
  readonly expressions: Expressions;
  private aliases = 0;

  constructor(
    private readonly random: Random,
    private readonly tables: readonly TableShape[],
  ) {
    this.expressions = new Expressions(random);
  }

  /** Given an outer scope, the SELECT is correlated with it. Its columns are named c1, c2 and so on. */
  select(depth: number, outer: Scope): Select {
    const { random, expressions } = this;
    const { sql: from, scope } = this.from(depth);
    const where = this.where(scope, depth, outer);
    const values = (min: number, max: number): Expression[] =>
      times(random.integer(min, max), () => expressions.value(scope));

    const grouped = random.chance(30);
    const keys = grouped ? values(0, 2) : values(1, 3);
    const outputs = [...keys, ...times(grouped ? random.integer(1, 3) : 0, () => expressions.aggregate(scope))];
    if (!grouped && depth > 0 && random.chance(25)) outputs.push(this.scalarSubquery(scope));
    if (!grouped && random.chance(4)) {
      outputs.push({ sql: `count(*) OVER (PARTITION BY ${expressions.value(scope).sql})`, kind: 'number' });
    }

    const clauses = [
      random.chance(12) ? 'SELECT DISTINCT' : 'SELECT',
      outputs.map(({ sql }, at) => `${sql} AS c${at + 1}`).join(', '),
      `FROM ${from}${where}`,
    ];
    if (grouped && keys.length > 0) clauses.push(`GROUP BY ${keys.map((_, at) => at + 1).join(', ')}`);
    if (grouped && random.chance(15)) clauses.push('HAVING count(*) > 1');
    if (random.chance(30)) clauses.push(this.topRows(outputs.length));
    return { sql: clauses.join(' '), kinds: outputs.map(({ kind }) => kind) };
  }

  /** Sorts by every column, so that tied rows are equal. */
  private topRows(columns: number): string {
    const { random } = this;
    const keys = times(columns, (at) => at + 1 + random.pick(['', '', ' DESC', ' NULLS FIRST', ' DESC NULLS LAST']));
    if (random.chance(8)) return `ORDER BY ${keys.join(', ')} FETCH FIRST ${random.integer(1, 4)} ROWS WITH TIES`;
    return `ORDER BY ${keys.join(', ')} LIMIT ${random.integer(1, 6)}${random.pick(['', '', ' OFFSET 2'])}`;
  }

  private from(depth: number): Relation {
    const { random, expressions } = this;
    let left = this.source(depth);
    for (let joins = random.pick(depth === 2 ? [0, 0, 1, 1, 1, 2] : [0, 0, 0, 1]); joins > 0; joins--) {
      const lateral = depth > 0 && random.chance(10);
      const right = lateral ? this.named(this.select(0, left.scope), 'LATERAL ') : this.source(depth);
      const scope = [...left.scope, ...right.scope];
      const kind = random.pick(lateral ? ['INNER', 'LEFT'] : ['INNER', 'INNER', 'LEFT', 'LEFT', 'RIGHT', 'FULL']);
      const equality = (): string => expressions.joinKeys(left.scope, right.scope).join(' = ');
      // Postgres can run a full join only on a plain equality.
      const matchesNulls = kind !== 'FULL' && random.chance(8);
      const match = (): string =>
        kind !== 'FULL' && random.chance(10) ? this.tie(left.scope, right.scope) : equality();
      const on = [lateral ? 'true' : matchesNulls ? this.nullMatching(left.scope, right.scope) : match()];
      if (kind !== 'FULL' && random.chance(15)) on.push(`${random.pick(['AND', 'AND', 'OR'])} ${equality()}`);
      if (kind !== 'FULL' && random.chance(25)) on.push(`AND ${expressions.condition(scope, 1)}`);
      left = { sql: `${left.sql} ${kind} JOIN ${right.sql} ON ${on.join(' ')}`, scope };
    }
    return left;
  }

  private nullMatching(left: Scope, right: Scope): string {
    const [a, b] = this.expressions.joinKeys(left, right);
    return this.random.pick([`${a} IS NOT DISTINCT FROM ${b}`, `(${a} = ${b} OR ${a} IS NULL AND ${b} IS NULL)`]);
  }

  /** A condition between two queries' rows, of the kinds that an index serves. */
  private tie(outer: Scope, inner: Scope): string {
    const { random, expressions } = this;
    const keys = (): string[] => expressions.joinKeys(outer, inner);
    const equality = (): string => keys().join(' = ');
    const bound = (): string => keys().join(random.pick([' < ', ' <= ', ' > ', ' >= ']));
    const [[a, b], [c, d]] = [keys(), keys()];
    return expressions.oneOf(
      equality,
      equality,
      equality,
      bound,
      bound,
      () => `${equality()} AND ${bound()}`,
      () => `${bound()} AND ${bound()}`,
      () => `${b} >= ${a} AND ${b} <= greatest(${a}, ${a})`,
      () => `(${b}, ${d}) ${random.pick(['<', '>='])} (${a}, ${c})`,
      () => `(${equality()} OR ${random.pick([equality, bound, () => `${d} IS NULL`, () => `${c} IS NULL`])()})`,
      () => `${b} IN (${a}, ${a}, NULL)`,
      () => `${equality()} AND ${d} <> ${c}`,
    );
  }

  private source(depth: number): Relation {
    if (depth === 0 || this.random.chance(72)) return this.table();
    return this.expressions.oneOf(
      () => this.named(this.select(depth - 1, [])),
      () => this.named(this.materialized(this.select(depth - 1, []))),
      () => this.named(this.usedTwice(this.select(depth - 1, []))),
      () => this.named(this.setOperation()),
      () => this.named(this.values()),
    );
  }

  private table(): Relation {
    const { schema, name, columns } = this.random.pick(this.tables);
    const alias = this.alias();
    const scope = columns.flatMap((column) => {
      const kind = kindsByType[column.type];
      const expression =
        kind && !['_extra', '_index'].includes(column.name) ? [{ sql: `${alias}.${column.name}`, kind }] : [];
      // The columns that are keys somewhere get more of the attention.
      return ['k', 'n'].includes(column.name) ? [...expression, ...expression] : expression;
    });
    return { sql: `${schema}.${name} ${alias}`, scope };
  }

  private materialized({ sql, kinds }: Select): Select {
    return { sql: `WITH kept AS MATERIALIZED (${sql}) SELECT * FROM kept`, kinds };
  }

  /** Each reader of the CTE is tied to another table, mostly by the same column. */
  private usedTwice({ sql, kinds }: Select): Select {
    const { random, expressions } = this;
    const kept = kinds.map((kind, at) => ({ sql: `kept.c${at + 1}`, kind }));
    const reader = (): string => {
      if (random.chance(20)) return `SELECT * FROM kept WHERE c1 = ${expressions.constant(kinds[0])}`;
      const { sql: table, scope } = this.table();
      const on = expressions.joinKeys(random.chance(80) ? kept.slice(0, 1) : kept, scope).join(' = ');
      const kind = random.pick(['INNER', 'INNER', 'LEFT', 'RIGHT']);
      return `SELECT kept.* FROM kept ${kind} JOIN ${table} ON ${on}${this.where(scope, 0, [])}`;
    };
    return { sql: `WITH kept AS (${sql}) ${reader()} UNION ALL ${reader()}`, kinds };
  }

  private setOperation(): Select {
    const kinds = ['text', 'number'] as const;
    const branch = (): string => {
      const { sql, scope } = this.table();
      const columns = kinds.map(
        (kind, at) => `${this.random.pick(scope.filter((c) => c.kind === kind)).sql} AS c${at + 1}`,
      );
      return `SELECT ${columns.join(', ')} FROM ${sql}${this.where(scope, 0, [])}`;
    };
    const operator = this.random.pick(['UNION ALL', 'UNION ALL', 'UNION', 'INTERSECT', 'EXCEPT']);
    return { sql: `${branch()} ${operator} ${branch()}`, kinds };
  }

  private values(): Select {
    const kinds = ['text', 'number'] as const;
    const rows = times(
      this.random.integer(1, 4),
      () => `(${kinds.map((kind) => this.expressions.constant(kind)).join(', ')})`,
    );
    return { sql: `SELECT * FROM (VALUES ${rows.join(', ')}) v(c1, c2)`, kinds };
  }

  private named({ sql, kinds }: Select, prefix = ''): Relation {
    const alias = this.alias();
    return {
      sql: `${prefix}(${sql}) ${alias}`,
      scope: kinds.map((kind, at) => ({ sql: `${alias}.c${at + 1}`, kind })),
    };
  }

  private where(scope: Scope, depth: number, outer: Scope): string {
    const { random, expressions } = this;
    const conditions = times(random.pick([0, 0, 0, 1, 1, 1, 1, 2]), () => expressions.condition(scope));
    if (outer.length > 0) conditions.push(this.tie(outer, scope));
    if (depth > 0 && random.chance(20)) conditions.push(this.subqueryCondition(scope, depth - 1));
    return conditions.length > 0 ? ` WHERE ${conditions.join(' AND ')}` : '';
  }

  private subqueryCondition(scope: Scope, depth: number): string {
    const { random, expressions } = this;
    const not = random.pick(['', 'NOT ']);
    const test = expressions.oneOf(
      () => `${not}EXISTS (${this.select(depth, scope).sql})`,
      () => {
        const inner = this.source(depth);
        const [outerKey, innerKey] = expressions.joinKeys(scope, inner.scope);
        return `${outerKey} ${not}IN (SELECT ${innerKey} FROM ${inner.sql}${this.where(inner.scope, 0, [])})`;
      },
    );
    return random.chance(15) ? `(${test} OR ${expressions.condition(scope, 0)})` : test;
  }

  private scalarSubquery(outer: Scope): Expression {
    const { sql: from, scope } = this.random.chance(75) ? this.table() : this.named(this.ranked());
    if (this.random.chance(30)) return this.nearestRow(outer, { sql: from, scope });
    const { sql, kind } = this.expressions.aggregate(scope);
    return { sql: `(SELECT ${sql} FROM ${from}${this.where(scope, 0, this.random.chance(80) ? outer : [])})`, kind };
  }

  /** An as-of lookup. */
  private nearestRow(outer: Scope, { sql: from, scope }: Relation): Expression {
    const { random } = this;
    const [a, b] = this.expressions.joinKeys(outer, scope);
    const key = random.chance(40) ? ` AND ${this.tie(outer, scope)}` : '';
    const rows = `FROM ${from} WHERE ${b} ${random.pick(['<', '<=', '>', '>='])} ${a}${key}`;
    const first = `(SELECT ${b} ${rows} ORDER BY 1${random.pick(['', ' DESC'])} LIMIT 1${random.pick(['', ' OFFSET 1'])})`;
    return { sql: `(${first} ${random.pick(['<', '='])} ${a})`, kind: 'boolean' };
  }

  private ranked(): Select {
    const { sql, scope } = this.table();
    const [text, number] = ['text', 'number'].map((kind) => this.random.pick(scope.filter((c) => c.kind === kind)).sql);
    const window = `${this.random.pick(['', `PARTITION BY ${text} `])}ORDER BY ${number}`;
    return { sql: `SELECT ${text} AS c1, rank() OVER (${window}) AS c2 FROM ${sql}`, kinds: ['text', 'number'] };
  }

  private alias(): string {
    return `t${++this.aliases}`;
  }
}
