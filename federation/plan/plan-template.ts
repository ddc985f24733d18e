import type { ScalarType } from '../../catalog/table.js';
import { constantOf } from '../postgres/plan/builders.js';
import { decodePlan } from '../postgres/plan/decode.js';
import { slotFiller } from '../postgres/plan/edits.js';
import { allWithin, type Expression, has } from '../postgres/plan/expressions.js';
import type { Plan } from '../postgres/plan/statement.js';
import { types } from '../postgres/plan/types.js';
import { listsKeys } from './json/accesses.js';

/** A generic plan is right for all values of its parameters. With them filled in, it stands for the plan of one call. */

/** Gives undefined for values that only Postgres can read. */
export type PlanTemplate = (parameter: (place: number) => string | undefined) => Plan | undefined;

interface Slot {
  readonly operand: Expression;
  readonly place: number;
  readonly type: ScalarType;
}

/** A placeholder, perhaps under a cast that keeps its spelling. */
function slotOf(operand: Expression | undefined): Slot[] {
  if (!operand) return [];
  const widens = operand.args.length === 1 && /^(int4|int8|numeric)$/.test(operand.functionName ?? '');
  const inner = ((operand.kind === 'relabel' || widens) && operand.args[0]) || operand;
  const [given, wanted] = [inner.type.value, operand.type.value];
  const isPlain = given && !given.array && /^(text|smallint|integer|bigint|numeric|uuid)$/.test(given.type);
  return inner.kind === 'placeholder' && isPlain && wanted ? [{ operand, place: inner.place, type: wanted.type }] : [];
}

/** `?` takes the name of a member, which must be checked with each plan since it may have a column. */
function comparesColumn(expression: Expression): boolean {
  const { kind, operator, type } = expression;
  return kind === 'call' && !!operator && operator !== '?' && type === types.boolean && has(expression, 'column');
}

/**
 * Undefined unless each parameter is compared with a column or is a LIMIT. Elsewhere its value may let Postgres simplify
 * the statement, and so read less.
 */
export function planTemplate(generic: Plan): PlanTemplate | undefined {
  const nodes = decodePlan(generic);
  const all = allWithin(nodes.flatMap(({ expressions }) => expressions));
  // A comparison with an object's keys names a member too.
  if (all.some(listsKeys)) return undefined;
  const bounds = nodes.flatMap((node) => (node.kind === 'limit' ? [node.count, node.offset] : []));
  const slots = [...all.filter(comparesColumn).flatMap(({ args }) => args), ...bounds].flatMap(slotOf);
  if (slots.length !== all.filter(({ kind }) => kind === 'placeholder').length) return undefined;
  const operands = slots.map(({ operand }) => operand);
  const fill = slotFiller(generic, operands);
  return (parameter) => {
    const constants = slots.map(({ place, type }) => {
      const text = parameter(place);
      return text === undefined ? undefined : constantOf(type, text);
    });
    return constants.every((constant) => constant !== undefined) ? fill(constants) : undefined;
  };
}
