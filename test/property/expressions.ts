import pg from 'pg';
import { type Random, times } from '../../sandbox/random.js';
import { fractions, instants, largeIntegers, smallIntegers, texts } from './values.js';

export type Kind = 'text' | 'number' | 'float' | 'boolean' | 'time' | 'array' | 'json';

export interface Expression {
  readonly sql: string;
  readonly kind: Kind;
}

export type Scope = readonly Expression[];

const likePatterns = [
  'a%',
  '%b',
  '%b%',
  'a_',
  '_',
  '%',
  '',
  'A%',
  'a\\_',
  '\\%',
  '*',
  '\\\\',
  'é%',
  '😀_',
  'abc%',
  '1%',
];
const comparisons = ['=', '=', '=', '<>', '<', '<=', '>', '>='];
const numbers = [...smallIntegers, ...smallIntegers, ...fractions, ...largeIntegers, 3_000_000_000].map(String);
const constants = {
  text: { type: 'text', values: texts },
  number: { type: 'numeric', values: numbers },
  float: { type: 'float8', values: numbers },
  boolean: { type: 'boolean', values: ['true', 'false'] },
  time: { type: 'timestamptz', values: [...instants, '2031-01-01', '2031-01-01T00:00:00.000001Z'] },
  array: { type: 'text[]', values: ['{a}', '{a,b}', '{}', '{1,A}'] },
  json: { type: 'jsonb', values: ['{}', '{"a": "a"}', '{"c": 1}'] },
};

/** Writes the expressions of one statement. None can fail, whatever row it meets and in whatever order. */
export class Expressions {
  readonly params: string[] = [];

  constructor(private readonly random: Random) {}

  constant(kind: Kind): string {
    const { type, values } = constants[kind];
    const value = this.random.pick(values);
    if (this.random.chance(2)) return `NULL::${type}`;
    if (this.random.chance(10)) return `$${this.params.push(value)}::${type}`;
    return type === 'numeric' ? `(${value})` : `${pg.escapeLiteral(value)}::${type}`;
  }

  /** Mostly a bare column, since those are what gets pushed down. */
  value(scope: Scope): Expression {
    const column = this.random.pick(scope);
    return this.random.chance(column.kind === 'json' ? 10 : 80) ? column : this.random.pick(this.derivedFrom(column));
  }

  /** An equality between two scopes, through a cast if they share no type. */
  joinKeys(left: Scope, right: Scope): [string, string] {
    const isKey = ({ kind }: Expression): boolean => kind === 'text' || kind === 'number' || kind === 'time';
    const keys = left.filter(isKey);
    const a = this.value(keys.length > 0 ? keys : left);
    const partners = right.filter(({ kind }) => kind === a.kind);
    if (partners.length > 0) return [a.sql, this.random.pick(partners).sql];
    return [`${a.sql}::text`, `${this.random.pick(right).sql}::text`];
  }

  condition(scope: Scope, depth = 2): string {
    if (depth === 0 || this.random.chance(55)) return this.test(this.value(scope), scope);
    const operand = (): string => this.condition(scope, depth - 1);
    return this.oneOf(
      () => `(${operand()} AND ${operand()})`,
      () => `(${operand()} OR ${operand()})`,
      () => `NOT (${operand()})`,
      () => `(${operand()}) IS ${this.random.pick(['TRUE', 'NOT TRUE', 'NOT FALSE', 'UNKNOWN'])}`,
    );
  }

  /** Sums of floats are left out, since they depend on the order of rows. */
  aggregate(scope: Scope): Expression {
    const { sql, kind } = this.value(scope);
    const counts = ['count(*)', `count(${sql})`, `count(DISTINCT ${sql})`];
    const sums = kind === 'number' ? [`sum(${sql})`, `sum(${sql})`, `avg(${sql})`] : [];
    const extremes = kind === 'boolean' || kind === 'json' ? [] : [`min(${sql})`, `max(${sql})`];
    if (this.random.chance(12)) {
      const condition = this.condition(scope, 0);
      const counted = kind === 'number' ? sql : '1';
      const forms = [
        `count(${sql}) FILTER (WHERE ${condition})`,
        `trim_scale(sum(CASE WHEN ${condition} THEN ${counted} ELSE 0 END))`,
      ];
      return { sql: this.random.pick(forms), kind: 'number' };
    }
    return this.random.pick([
      ...counts.map((count) => ({ sql: count, kind: 'number' as const })),
      ...sums.map((sum) => ({ sql: `trim_scale(${sum})`, kind })),
      ...extremes.map((extreme) => ({ sql: extreme, kind })),
    ]);
  }

  oneOf<T>(...choices: (() => T)[]): T {
    return this.random.pick(choices)();
  }

  private derivedFrom({ sql, kind }: Expression): Expression[] {
    const derived: Record<Kind, Partial<Record<Kind, string[]>>> = {
      text: { text: [`lower(${sql})`, `(${sql} || 'b')`, `coalesce(${sql}, 'a')`, `${sql}::varchar(2)::text`] },
      number: {
        number: [`(${sql} + 1)`, `${sql}::bigint`, `${sql}::numeric`],
        text: [`${sql}::text`],
        float: [`${sql}::float8`],
      },
      float: { float: [`${sql}::float8`, `${sql}::real`] },
      boolean: { number: [`${sql}::int`] },
      time: {
        time: [
          `date_trunc('${this.random.pick(['second', 'day', 'week', 'month'])}', ${sql})`,
          `(${sql} + interval '12h')`,
        ],
      },
      array: { number: [`cardinality(${sql})`] },
      json: { text: [`(${sql}->>'a')`, `(${sql}->>'c')`], number: [`(${sql}->>'c')::int`] },
    };
    return Object.entries(derived[kind]).flatMap(([to, forms]) =>
      forms.map((form) => ({ sql: form, kind: to as Kind })),
    );
  }

  private test({ sql, kind }: Expression, scope: Scope): string {
    const not = this.random.chance(30) ? 'NOT ' : '';
    const constant = (): string => this.constant(kind);
    const list = (): string => times(this.random.integer(1, 4), constant).join(', ');
    const compare = (): string => `${sql} ${this.random.pick(comparisons)} ${constant()}`;
    const like = (operator: string) => (): string =>
      `${sql} ${not}${operator} ${pg.escapeLiteral(this.random.pick(likePatterns))}`;
    const special: Partial<Record<Kind, (() => string)[]>> = {
      text: [like('LIKE'), like('LIKE'), like('ILIKE'), () => `${not}starts_with(${sql}, ${constant()})`],
      boolean: [() => not + sql],
      time: [() => `${sql}::date ${this.random.pick(comparisons)} ${constant()}::date`],
      array: [
        () => `${not}${this.constant('text')} = ANY(${sql})`,
        () => `${not}${sql} ${this.random.pick(['&&', '@>'])} ${constant()}`,
      ],
      json: [() => `${not}${sql} @> ${constant()}`],
    };
    const peers = scope.filter((other) => other.kind === kind).map((other) => other.sql);
    return this.oneOf(
      compare,
      compare,
      compare,
      () => `${constant()} ${this.random.pick(comparisons)} ${sql}`,
      () => `${sql} ${this.random.pick(comparisons)} ${this.random.pick([sql, ...peers])}`,
      () => `${sql} IS ${not}NULL`,
      () => `${sql} ${not}IN (${list()})`,
      () => `${sql} ${not}BETWEEN ${constant()} AND ${constant()}`,
      () => `${sql} IS ${not}DISTINCT FROM ${constant()}`,
      () => {
        const second = this.value(scope);
        return `(${sql}, ${second.sql}) ${this.random.pick(comparisons)} (${constant()}, ${this.constant(second.kind)})`;
      },
      ...(special[kind] ?? []),
    );
  }
}
