import type { Comparison, Field, Predicate } from '../predicate.js';
import type { Row, Value } from '../table.js';
import { arrayElements } from './array-literal.js';
import { comparatorFor, equalityKey } from './compare.js';
import { matchesLike, parseLike } from './like.js';
import { isMarked, misfitIn } from './marked.js';
import { timestampFromIso } from './time.js';

export type RowTest = (row: Row) => boolean;

type Leaf = Extract<Predicate, { field: Field }>;

const satisfies: Record<Comparison, (order: number) => boolean> = {
  '<': (order) => order < 0,
  '<=': (order) => order <= 0,
  '>': (order) => order > 0,
  '>=': (order) => order >= 0,
};

export function fieldsOf(predicate: Predicate): Field[] {
  if (predicate.kind === 'opaque') return [];
  return 'operands' in predicate ? predicate.operands.flatMap(fieldsOf) : [predicate.field];
}

/** Whether `rowTest` has Postgres's answer for this predicate. */
export function canEvaluate(predicate: Predicate): boolean {
  return rowTest(predicate, []) !== undefined;
}

/**
 * Tests rows that hold `columns` as Postgres would, so that a connector can turn a store's superset into an exact
 * answer. Undefined if any part is opaque, compares jsonb or follows a path, whose cast Postgres alone can judge.
 */
export function rowTest(predicate: Predicate, columns: readonly string[]): RowTest | undefined {
  if (predicate.kind === 'opaque') return undefined;
  if ('operands' in predicate) {
    const tests = predicate.operands.map((operand) => rowTest(operand, columns));
    if (!tests.every((test) => test !== undefined)) return undefined;
    return predicate.kind === 'and'
      ? (row) => tests.every((test) => test(row))
      : (row) => tests.some((test) => test(row));
  }

  const test = predicate.field.path.length === 0 ? valueTest(predicate) : undefined;
  if (test === undefined) return undefined;
  const position = columns.indexOf(predicate.field.column);
  const ifNull = predicate.kind === 'null' && !predicate.negated;
  return (row) => {
    const value = row[position] ?? null;
    // Only Postgres can tell whether the statement needs a misfit.
    return value === null ? ifNull : isMarked(value) ? mayPass(predicate, value) : test(value);
  };
}

function mayPass(leaf: Leaf, misfit: Value): boolean {
  return leaf.kind !== 'null' || leaf.negated || misfitIn(misfit).mayBeNull;
}

/** The leaf's test of a value that is not NULL. */
function valueTest(leaf: Leaf): ((value: Value) => boolean) | undefined {
  if (leaf.kind === 'null') return () => leaf.negated;
  const { type } = leaf.field;
  const compare = comparatorFor(type);
  if (compare === undefined) return undefined;

  switch (leaf.kind) {
    case 'in':
    case 'overlaps': {
      // The set is made on first use, since planning often asks only whether a test exists.
      let wanted: ReadonlySet<Value> | undefined;
      const isWanted = (value: Value): boolean => {
        wanted ??= new Set(leaf.values.map((each) => equalityKey(type, each)));
        return wanted.has(equalityKey(type, value));
      };
      if (leaf.kind === 'overlaps') return (literal) => arrayElements(literal).some(isWanted);
      return (value) => isWanted(value) !== leaf.negated;
    }
    case 'compare': {
      // Years before 1 and after 9999 are not spelled so that they sort as text.
      if ((type === 'timestamptz' || type === 'date') && timestampFromIso(leaf.value) === undefined) return undefined;
      const holds = satisfies[leaf.operator];
      return (value) => holds(compare(value, leaf.value));
    }
    case 'like': {
      const parts = type === 'text' ? parseLike(leaf.pattern) : undefined;
      return parts && ((value) => matchesLike(parts, value) !== leaf.negated);
    }
  }
}
