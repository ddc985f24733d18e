// DynamoDB's expressions as plain data, and as the text of a request.
import type { AttributeValue } from '@aws-sdk/client-dynamodb';
import type { Path } from '../../../catalog/columns.js';
import type { Item } from './item.js';

type Operator = '=' | '<' | '<=' | '>' | '>=' | 'BETWEEN' | 'IN' | 'size BETWEEN';
type FunctionName = 'attribute_exists' | 'attribute_not_exists' | 'attribute_type' | 'begins_with' | 'contains';

/** A DynamoDB condition expression. An empty `AND` is true and an empty `OR` false; neither can be sent. */
export type DynamoCondition =
  | { readonly kind: 'AND' | 'OR'; readonly operands: readonly DynamoCondition[] }
  | { readonly kind: 'NOT'; readonly operand: DynamoCondition }
  | { readonly kind: Operator | FunctionName; readonly path: Path; readonly values: readonly AttributeValue[] };

/** Sets a path to the value, or without one removes it. */
export interface UpdateAction {
  readonly path: Path;
  readonly value: AttributeValue | undefined;
}

type Rendered<Name extends string> = Partial<Record<Name | 'ProjectionExpression' | 'UpdateExpression', string>> & {
  ExpressionAttributeNames?: Record<string, string>;
  ExpressionAttributeValues?: Item;
};

const maxExpressionBytes = 4096;
const maxOperators = 300;

export function test(kind: Operator | FunctionName, path: Path, ...values: AttributeValue[]): DynamoCondition {
  return { kind, path, values };
}

export function all(...operands: DynamoCondition[]): DynamoCondition {
  return junction('AND', operands);
}

export function any(...operands: DynamoCondition[]): DynamoCondition {
  return junction('OR', operands);
}

export function hasType(path: Path, type: string): DynamoCondition {
  return test('attribute_type', path, { S: type });
}

/** attribute_exists alone is true of NULL. */
export function hasValue(path: Path): DynamoCondition {
  return all(test('attribute_exists', path), not(hasType(path, 'NULL')));
}

export function not(operand: DynamoCondition): DynamoCondition {
  if (!isConstant(operand)) return { kind: 'NOT', operand };
  return operand.kind === 'AND' ? any() : all();
}

export function isConstant(condition: DynamoCondition): boolean {
  return 'operands' in condition && condition.operands.length === 0;
}

export function junction(kind: 'AND' | 'OR', given: readonly DynamoCondition[]): DynamoCondition {
  const operands = given.flatMap((operand) =>
    'operands' in operand && operand.kind === kind ? operand.operands : operand,
  );
  return operands.find(isConstant) ?? (operands.length === 1 ? (operands[0] as DynamoCondition) : { kind, operands });
}

export function attributesIn(condition: DynamoCondition): string[] {
  if ('path' in condition) return [String(condition.path[0])];
  return 'operand' in condition ? attributesIn(condition.operand) : condition.operands.flatMap(attributesIn);
}

export function fitsLimits(condition: DynamoCondition): boolean {
  const text = render({ text: condition }).text ?? '';
  const operators = text.match(/[A-Za-z_]{2,}|[<>=]+/g) ?? [];
  return text.length <= maxExpressionBytes && operators.length <= maxOperators;
}

/** Whether a ProjectionExpression can name them all. If not, whole items are read. */
export function canProject(attributes: ReadonlySet<string> | undefined): attributes is ReadonlySet<string> {
  return attributes !== undefined && attributes.size * '#999,'.length <= maxExpressionBytes;
}

/**
 * The expression members of one request. Every name and value becomes a placeholder, so none is ever read as syntax.
 * A constant condition is left out. Only the first is sure to be as short as `fitsLimits` has measured it.
 */
export function render<Name extends string>(
  conditions: Record<Name, DynamoCondition>,
  { attributes, edits = [] }: { attributes?: ReadonlySet<string> | undefined; edits?: readonly UpdateAction[] } = {},
): Rendered<Name> {
  const names = new Map<string, string>();
  const values: [string, AttributeValue][] = [];
  const name = (text: string): string => names.get(text) ?? (names.set(text, `#${names.size}`).get(text) as string);
  const value = (given: AttributeValue): string => `:${values.push([`:${values.length}`, given]) - 1}`;
  const path = (steps: Path): string =>
    steps
      .map((step, at) => (typeof step === 'number' && at > 0 ? `[${step}]` : `.${name(String(step))}`))
      .join('')
      .slice(1);
  const nested = (operand: DynamoCondition): string => ('operands' in operand ? `(${write(operand)})` : write(operand));
  const write = (expression: DynamoCondition): string => {
    if ('operands' in expression) return expression.operands.map(nested).join(` ${expression.kind} `);
    if ('operand' in expression) return `NOT ${nested(expression.operand)}`;
    const [kind, left, right] = [expression.kind, path(expression.path), expression.values.map(value)];
    if (kind === 'size BETWEEN') return `size(${left}) BETWEEN ${right.join(' AND ')}`;
    if (kind === 'IN') return `${left} IN (${right.join(',')})`;
    return /^[a-z]/.test(kind) ? `${kind}(${[left, ...right].join(',')})` : `${left} ${kind} ${right.join(' AND ')}`;
  };

  const members: Record<string, unknown> = {};
  for (const [member, condition] of Object.entries<DynamoCondition>(conditions)) {
    members[member] = isConstant(condition) ? undefined : write(condition);
  }
  if (canProject(attributes)) {
    members.ProjectionExpression = [...attributes]
      .filter((each) => each !== '' && each.isWellFormed())
      .map(name)
      .join();
  }
  if (edits.length > 0) {
    const sets = edits.flatMap((edit) => (edit.value ? `${path(edit.path)}=${value(edit.value)}` : []));
    const removals = edits.flatMap((edit) => (edit.value ? [] : path(edit.path)));
    const clause = (verb: string, list: string[]): string => (list.length > 0 ? `${verb} ${list.join()}` : '');
    members.UpdateExpression = `${clause('SET', sets)} ${clause('REMOVE', removals)}`.trim();
  }
  // DynamoDB refuses empty maps.
  if (names.size > 0)
    members.ExpressionAttributeNames = Object.fromEntries(Array.from(names, ([text, id]) => [id, text]));
  if (values.length > 0) members.ExpressionAttributeValues = Object.fromEntries(values);
  return members as Rendered<Name>;
}
