import { call, textConstant } from '../../postgres/plan/builders.js';
import { type Expression, has } from '../../postgres/plan/expressions.js';
import { constantValues } from '../../postgres/plan/values.js';
import type { Evaluate } from '../folded-values.js';
import { isFoldable, type PlanTree } from '../plan-tree.js';

/** The expressions that take a member of a JSON object by its name. */

/** How an operand names members: as a name, a list or an object's keys; as the first step of a path; or in a jsonpath. */
export type Naming = 'names' | 'path' | 'jsonpath';

export interface JsonAccess {
  readonly subject: Expression | undefined;
  readonly operand: Expression;
  readonly naming: Naming;
  /** `narrow`: the result depends on no other member. `comparison`: an operand that varies is data, and names none. */
  readonly kind: 'narrow' | 'edit' | 'comparison';
  /** For a column of JSON_TABLE, the path of its rows. The column takes a member of the subject only if that takes none. */
  readonly rowPath?: Expression | undefined;
}

interface Accessor extends Pick<JsonAccess, 'naming' | 'kind'> {
  readonly functions: RegExp;
  /** Set if the operand comes first. */
  readonly commuted?: true;
}

/** Text is compared with the keys that `listsKeys` gives. */
const accessors: readonly Accessor[] = [
  { functions: /^jsonb?_object_field|^jsonb_(exists|contains$)/, naming: 'names', kind: 'narrow' },
  { functions: /^jsonb_contained$/, naming: 'names', kind: 'narrow', commuted: true },
  { functions: /^jsonb?_extract_path/, naming: 'path', kind: 'narrow' },
  { functions: /^jsonb_path_/, naming: 'jsonpath', kind: 'narrow' },
  { functions: /^jsonb_delete$/, naming: 'names', kind: 'edit' },
  { functions: /^jsonb_(delete_path$|set|insert)/, naming: 'path', kind: 'edit' },
  { functions: /^(jsonb_contained|(jsonb_|text)(eq|ne))$/, naming: 'names', kind: 'comparison' },
  { functions: /^(jsonb_contains|(jsonb_|text)(eq|ne))$/, naming: 'names', kind: 'comparison', commuted: true },
];

/** Whether it is a call whose first column has the keys of its argument. */
export function listsKeys(expression: Expression): boolean {
  const { kind, functionName = '' } = expression;
  return kind === 'call' && expression.returnsSet && /^jsonb?_(each|object_keys)/.test(functionName);
}

/** The operand as JSON. Undefined if it can differ from row to row, or is not known. */
export function operandValue(operand: Expression, tree: PlanTree, evaluate: Evaluate): unknown {
  const texts = constantValues(operand);
  if (texts) return texts;
  if (has(operand, 'case subject') || !isFoldable(operand, tree)) return undefined;
  const json = evaluate(call('toJsonb', operand));
  return json === undefined ? undefined : JSON.parse(json ?? 'null');
}

/** The accesses that this very expression makes. */
export function accessesAt(expression: Expression): JsonAccess[] {
  const access = (operand: Expression | undefined, rest: Omit<JsonAccess, 'operand'>): JsonAccess[] =>
    operand ? [{ ...rest, operand }] : [];
  switch (expression.kind) {
    case 'subscript': {
      const { container, index, assigns } = expression;
      return access(index, { subject: container, naming: 'names', kind: assigns ? 'edit' : 'narrow' });
    }
    case 'json query':
      return access(expression.path, { subject: expression.document, naming: 'jsonpath', kind: 'narrow' });
    case 'json table': {
      const { document, paths, rowPath } = expression;
      return paths.flatMap((path) => access(path, { subject: document, naming: 'jsonpath', kind: 'narrow', rowPath }));
    }
    case 'function in from': {
      const { functionName = '', args } = expression.call;
      const names = /^jsonb?_to_record$/.test(functionName) ? expression.columnNames : [];
      return names.flatMap((name) => access(textConstant(name), { subject: args[0], naming: 'names', kind: 'narrow' }));
    }
    default: {
      const { functionName = '', args } = expression;
      return accessors
        .filter(({ functions }) => functions.test(functionName))
        .flatMap(({ commuted, naming, kind }) =>
          access(args[commuted ? 0 : 1], { subject: args[commuted ? 1 : 0], naming, kind }),
        );
    }
  }
}
