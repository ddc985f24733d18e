import type { Evaluate } from '../folded-values.js';
import type { PlanTree } from '../plan-tree.js';
import type { Naming } from './accesses.js';
import { extraUses, type MemberUse, type WholeUse } from './extra-uses.js';
import { operandValue } from './operands.js';

/** Works out the names of the members that a plan takes from `_extra`. */

export interface NamedUse extends MemberUse {
  /** Undefined unless they are known before the statement runs. */
  readonly names: readonly string[] | undefined;
  /** Whether no other member has a part in the result. */
  readonly isNarrow: boolean;
}

/** What a statement does with `_extra`. */
export interface ExtraReading {
  readonly members: readonly NamedUse[];
  readonly wholes: readonly WholeUse[];
}

/** As Postgres prints a jsonpath, every key is quoted. `@` is the whole object only in a filter on `$`. */
function namesInJsonpath(path: string): string[] {
  const start = /\$(?:\[[^\]]*\]|\.\*\*(?:\{[^}]*\})?)?\?/.test(path) ? '[$@]' : '\\$';
  const keys = new RegExp(`${start}(?:\\[[^\\]]*\\]|\\.\\*\\*(?:\\{[^}]*\\})?)?\\.("(?:[^"\\\\]|\\\\.)*")`, 'g');
  return Array.from(path.matchAll(keys), ([, key]) => JSON.parse(key as string));
}

function namesIn(operand: unknown, naming: Naming): string[] {
  if (typeof operand === 'string') return naming === 'jsonpath' ? namesInJsonpath(operand) : [operand];
  if (!Array.isArray(operand)) return Object.keys(operand ?? {});
  return operand.slice(0, naming === 'path' ? 1 : undefined).flatMap((element) => namesIn(element, naming));
}

/** Whether the jsonpath looks at more of the object than members that it names. */
function isOpenPath(path: unknown): boolean {
  return /\$(?![."])|\$\.(?!")/.test(String(path));
}

function named(use: MemberUse, tree: PlanTree, evaluate: Evaluate): NamedUse {
  const rowPath = use.rowPath && operandValue(use.rowPath, tree, evaluate);
  if (typeof rowPath === 'string' && !isOpenPath(rowPath)) return { ...use, names: [], isNarrow: true };
  const value = operandValue(use.operand, tree, evaluate);
  const names = value === undefined ? undefined : namesIn(value, use.naming);
  const isOpen = use.naming === 'jsonpath' && isOpenPath(value);
  return { ...use, names, isNarrow: use.kind === 'narrow' && !!names?.length && !isOpen };
}

export function extraReading(tree: PlanTree, evaluate: Evaluate): ExtraReading {
  const { members, wholes } = extraUses(tree);
  return { members: members.map((use) => named(use, tree, evaluate)), wholes };
}

/** The uses whose names are known only row by row. */
export function computedUses({ members }: ExtraReading): NamedUse[] {
  return members.filter(({ names, kind }) => !names && kind !== 'comparison');
}
