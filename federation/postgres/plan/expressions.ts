import type { subLinkTypes } from '../raw/enums.js';
import { type Node, raw, writeNode } from '../raw/nodes.js';
import type { SqlType } from './types.js';

/** The expressions of a plan, in pgspan's own terms. */

/** 0 for a node's first or outer input and 1 for its inner, as in `PlanNode.inputs`. */
export type Side = 0 | 1;

/** `binary` orders by bytes. `builtin` at least holds texts equal only if their bytes are, which `custom` need not. */
export type Collation = 'binary' | 'builtin' | 'custom';

/** What may be anywhere within an expression. Each has its bit in `Expression.traits`. */
export const traitBits = {
  column: 1,
  /** A value from the client, or from another part of the plan. */
  parameter: 2,
  aggregate: 4,
  window: 8,
  subquery: 16,
  /** It takes more than one row, or gives more than one value. */
  'many rows': 32,
  /** It has an effect, or may give another result when it is evaluated an extra time. */
  volatile: 64,
  /** It has one value for the statement, which Postgres does not work out while planning. */
  stable: 128,
  /** Its value depends on a setting, such as TimeZone. */
  'reads settings': 256,
  /** It calls `set_config`, or code that could. */
  'changes settings': 512,
  json: 1024,
  /** It stands for the value after CASE, and means nothing elsewhere. */
  'case subject': 2048,
} as const;

type Trait = keyof typeof traitBits;

interface Common {
  readonly [raw]: Node;
  readonly type: SqlType;
  /** The arguments of a function, or the operands of an operator, a test or a cast. */
  readonly args: readonly Expression[];
  /** All expressions directly within it. */
  readonly parts: readonly Expression[];
  /** The built-in function that it calls, which may be the one behind its operator. */
  readonly functionName: string | undefined;
  readonly operator: string | undefined;
  /** The collation under which it compares its arguments. */
  readonly collation: Collation;
  /** Its own traits, and those together with the traits of its parts. */
  readonly ownTraits: number;
  readonly traits: number;
}

export interface CaseBranch {
  readonly condition: Expression;
  readonly result: Expression;
}

export type ExpressionDetails =
  | {
      readonly kind: 'column';
      /** Counted from one. 0 is the whole row, and system columns are negative. */
      readonly number: number;
      /** Set for a column of what a node scans: that relation's place in the plan. Otherwise it is one of an input. */
      readonly relation: number | undefined;
      readonly side: Side;
      /** The relation and the column that the statement named, however many nodes have handed the value on. */
      readonly written: { readonly relation: number; readonly number: number };
    }
  | { readonly kind: 'constant'; readonly isNull: boolean }
  /** `$1` in a generic plan, at place 0. */
  | { readonly kind: 'placeholder'; readonly place: number }
  /** A value that a nested loop or a subquery sets. */
  | { readonly kind: 'parameter'; readonly id: number }
  | { readonly kind: 'call'; readonly isStrict: boolean; readonly returnsSet: boolean }
  /** `a operator ANY (list)`, or with ALL. */
  | { readonly kind: 'list test'; readonly any: boolean }
  | { readonly kind: 'null test'; readonly negated: boolean }
  /** IS TRUE and its kind, with the truth values that pass. */
  | { readonly kind: 'boolean test'; readonly accepted: readonly ('true' | 'false' | null)[] }
  | {
      readonly kind: 'row comparison';
      readonly pairs: readonly {
        readonly left: Expression;
        readonly operator: string;
        readonly right: Expression;
        readonly collation: Collation;
      }[];
    }
  | {
      readonly kind: 'case';
      readonly subject: Expression | undefined;
      readonly branches: readonly CaseBranch[];
      readonly otherwise: Expression;
    }
  | {
      readonly kind: 'aggregate';
      readonly filter: Expression | undefined;
      readonly isDistinct: boolean;
      readonly isOrdered: boolean;
    }
  | {
      readonly kind: 'subquery';
      readonly form: (typeof subLinkTypes)[number];
      /** The parameters that `args` set for a correlated subquery. */
      readonly argumentIds: readonly number[];
      /** The parameters that take the outputs of a subquery which is run beforehand. */
      readonly resultIds: readonly number[];
      /** The condition of IN or ANY, and the parameters in it that stand for the subquery's outputs. */
      readonly test: Expression | undefined;
      readonly testIds: readonly number[];
      /** Set where it makes no difference whether the test gives NULL or false. */
      readonly nullIsFalse: boolean;
      /** It is not run for each row, but once: beforehand, or to fill a hash table. */
      readonly runs: 'beforehand' | 'into a hash' | 'for each row';
    }
  /** `container[index]`, or an assignment to it. */
  | {
      readonly kind: 'subscript';
      readonly container: Expression | undefined;
      readonly index: Expression | undefined;
      readonly assigns: boolean;
    }
  /** JSON_VALUE, JSON_QUERY or JSON_EXISTS. */
  | { readonly kind: 'json query'; readonly document: Expression | undefined; readonly path: Expression | undefined }
  | {
      readonly kind: 'json table';
      readonly document: Expression | undefined;
      readonly rowPath: Expression | undefined;
      /** Those of its columns and nested tables. */
      readonly paths: readonly Expression[];
    }
  /** A function in FROM, with the columns that the statement declares for it. */
  | { readonly kind: 'function in from'; readonly call: Expression; readonly columnNames: readonly string[] }
  /** A `relabel` changes only the type's name, and a `text cast` prints its argument and reads that. */
  | { readonly kind: 'and' | 'or' | 'not' | 'distinct test' | 'coalesce' | 'nullif' | 'relabel' | 'text cast' }
  | { readonly kind: 'window function' | 'other' };

export type Expression = Common & ExpressionDetails;

export type ExpressionOf<Kind extends Expression['kind']> = Expression & { readonly kind: Kind };

/** One expression or several. */
export type Expressions = Expression | readonly Expression[];

function listed(expressions: Expressions): readonly Expression[] {
  return 'kind' in expressions ? [expressions] : expressions;
}

/** Whether the trait is anywhere within the expressions. */
export function has(expressions: Expressions, trait: Trait): boolean {
  const bit = traitBits[trait];
  return 'kind' in expressions
    ? (expressions.traits & bit) !== 0
    : expressions.some(({ traits }) => (traits & bit) !== 0);
}

/** The very expressions within these that have the trait, outermost first. */
export function withTrait(expressions: Expressions, trait: Trait, found: Expression[] = []): Expression[] {
  const bit = traitBits[trait];
  for (const expression of listed(expressions)) {
    if (expression.ownTraits & bit) found.push(expression);
    if (expression.traits & bit) withTrait(expression.parts, trait, found);
  }
  return found;
}

export function columnsWithin(expressions: Expressions): ExpressionOf<'column'>[] {
  return withTrait(expressions, 'column') as ExpressionOf<'column'>[];
}

/** The expressions and all within them, outermost first. */
export function allWithin(expressions: Expressions, found: Expression[] = []): Expression[] {
  for (const expression of listed(expressions)) {
    found.push(expression);
    allWithin(expression.parts, found);
  }
  return found;
}

/** A text that is the same for equal expressions, even from two plans of one statement. */
export function fingerprint(expressions: Expressions): string {
  return writeNode(listed(expressions).map((expression) => expression[raw]));
}

/** What Postgres calls this kind of expression, for showing to people. */
export function labelOf({ [raw]: { tag } }: Expression): string {
  return tag.toLowerCase().replace(/expr$/, '');
}
