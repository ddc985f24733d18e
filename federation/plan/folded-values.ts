import { type Expression, fingerprint } from '../postgres/plan/expressions.js';

/**
 * What Postgres printed for the expressions that it has worked out for one statement, by their fingerprints. One that
 * failed has an entry of undefined, and is left to the statement, which may never reach it.
 */
export type FoldedValues = ReadonlyMap<string, string | null | undefined>;

/** Gives the printed value of an expression, or undefined if that is not known. */
export type Evaluate = (expression: Expression) => string | null | undefined;

export function evaluator(values: FoldedValues): Evaluate {
  return (expression) => (values.size === 0 ? undefined : values.get(fingerprint(expression)));
}
