import { SqlError, SqlState } from '../../../catalog/errors.js';
import { printedName } from '../../../catalog/quoting.js';
import { type Column, extraColumn, type Table } from '../../../catalog/table.js';
import { callOwn, substitute, textCast, textConstant } from '../../postgres/plan/builders.js';
import { withExpressions } from '../../postgres/plan/edits.js';
import { type Expression, has } from '../../postgres/plan/expressions.js';
import type { Plan } from '../../postgres/plan/statement.js';
import { types, unknownType } from '../../postgres/plan/types.js';
import { type Evaluate, evaluator, type FoldedValues } from '../folded-values.js';
import { requireNoDottedKey } from '../json/dotted-keys.js';
import { memberGuard, memberHint } from '../json/member-guard.js';
import { computedUses, type ExtraReading, extraReading, type MemberUse } from '../json/members.js';
import { buildPlanTree, type PlanTree, type TableByOid, withPlan } from '../plan-tree.js';
import type { Planning, Rule } from '../rule.js';

/**
 * Refuses a statement that looks for a JSON member which no row can have. Which attributes have columns depends on a
 * sample, so it can change under a statement that stays the same, and `_extra ->> 'hold'` would then silently be NULL.
 * A name that varies from row to row gets a guard in the plan.
 *
 * It follows constant folding, which works out the names, and precedes the pushdowns, since a guard replaces the tree.
 */
export const memberChecks: Rule = {
  name: 'member checks',
  apply(planning) {
    if (!needsMemberChecks(planning)) return undefined;
    const { extra, guarded } = check(planning.tree, steadyValues(planning));
    return guarded ? { extra, tree: withPlan(planning.tree, guarded), isEdited: true } : { extra };
  },
};

/** The same for a plan that no rule has seen: a write's second one, or that of a query within a function. */
export function withMemberGuards(plan: Plan, tableByOid: TableByOid, values: FoldedValues = new Map()): Plan {
  const tree = buildPlanTree(plan, tableByOid);
  return (usesJson(tree) && check(tree, evaluator(values)).guarded) || plan;
}

function usesJson({ nodes }: PlanTree): boolean {
  return nodes.some(({ expressions }) => has(expressions, 'json'));
}

/** The tree with the scans of parent tables too, since that is where a write's rows are staged. */
function withParentScans({ plan, tableByOid, trustsSettings }: PlanTree): PlanTree {
  return { ...buildPlanTree(plan, () => undefined), tableByOid, trustsSettings };
}

function needsMemberChecks({ tree, answered, jsonChecks }: Planning): boolean {
  return !answered && jsonChecks !== 'skip' && (jsonChecks === 'always' || usesJson(tree));
}

/** A name that follows a setting is guarded wherever the client can change that setting between two rows. */
function steadyValues({ values, provisional }: Planning): Evaluate {
  const evaluate = evaluator(values);
  return (toJson) => (provisional && has(toJson.args, 'reads settings') ? undefined : evaluate(toJson));
}

/** Has `evaluate` asked for every name and path that the checks will need. */
export function askForMembers(planning: Planning, evaluate: Evaluate): void {
  if (!needsMemberChecks(planning)) return;
  const tree = withParentScans(planning.tree);
  requireNoDottedKey(tree, evaluate);
  extraReading(tree, evaluate);
}

function check(given: PlanTree, evaluate: Evaluate): { extra: ExtraReading; guarded: Plan | undefined } {
  const tree = withParentScans(given);
  requireNoDottedKey(tree, evaluate);
  const extra = extraReading(tree, evaluate);
  for (const use of extra.members) {
    const { table } = use.table.source;
    for (const name of use.names ?? []) {
      const column = columnFor(name, table);
      if (column && isMissed(column, use))
        throw new SqlError(SqlState.notInPrerequisiteState, messageFor(name, column, table), { hint: memberHint });
    }
  }
  const computed = computedUses(extra);
  // The paths of JSON_TABLE must be constants, so they can take no guard.
  if (computed.some(({ rowPath }) => rowPath)) {
    const message = `JSON_TABLE cannot read ${extraColumn} within a function`;
    throw new SqlError(SqlState.featureNotSupported, message, { hint: 'Use jsonb_path_query or ->.' });
  }
  return { extra, guarded: computed.length > 0 ? withGuards(tree.plan, computed) : undefined };
}

function columnFor(member: string, { columns, dottedNames }: Table): Column | undefined {
  const object = dottedNames ? member.split('.', 1)[0] : undefined;
  return columns.find(
    ({ path, type }) => path?.length === 1 && (path[0] === member || (type === 'jsonb' && path[0] === object)),
  );
}

function isMissed(column: Column, { table, alternatives }: MemberUse): boolean {
  return !alternatives.includes(0) && !alternatives.includes(table.source.table.columns.indexOf(column) + 1);
}

function messageFor(member: string, column: Column, { schema, name }: Table): string {
  return `${JSON.stringify(member)} is not in ${extraColumn}: ${schema}.${name} shows it in the column ${printedName(column.name)}`;
}

function withGuards(plan: Plan, uses: readonly MemberUse[]): Plan {
  const guarded = (operand: Expression): Expression | undefined => {
    const own = uses.filter((use) => use.operand === operand);
    if (!own[0] || operand.type === unknownType) return undefined;
    const errors = own.flatMap((use) => {
      const { table } = use.table.source;
      return table.columns
        .filter((column) => column.path?.length === 1 && isMissed(column, use))
        .map((column) => [column.path?.[0], messageFor(String(column.path?.[0]), column, table)]);
    });
    const inner = substitute(operand, (part) => (part === operand ? undefined : guarded(part)));
    const json = textCast(textConstant(JSON.stringify(Object.fromEntries(errors))), types.jsonb);
    return callOwn(memberGuard.name, operand.type, [inner, textConstant(own[0].naming), json]);
  };
  return withExpressions(plan, guarded);
}
