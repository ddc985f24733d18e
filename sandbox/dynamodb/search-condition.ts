// The stand-in's SearchConditionExpression, after AWS's reference of it.
import type { WireItem, WireValue } from './dynamo-calls.js';

/** Becomes a ValidationException. */
export class Invalid extends Error {}

export function demand(condition: unknown, message: string): asserts condition {
  if (!condition) throw new Invalid(message);
}

export interface SearchSchema {
  readonly types: ReadonlyMap<string, 'S' | 'N' | 'B'>;
  readonly hash: string | undefined;
}

interface Term {
  readonly holds: (item: WireItem) => boolean;
  readonly attributes: readonly string[];
  /** The attributes that it sets equal to a value, under no OR or NOT. */
  readonly pinned: readonly string[];
}

type Scalar = string | number;

const comparisons: Record<string, (a: Scalar, b: Scalar) => boolean> = {
  '=': (a, b) => a === b,
  '<': (a, b) => a < b,
  '<=': (a, b) => a <= b,
  '>': (a, b) => a > b,
  '>=': (a, b) => a >= b,
};

/** Numbers are compared as doubles. */
const scalarOf = ({ N, S, B }: WireValue): Scalar => (N === undefined ? (S ?? B ?? '') : Number(N));

export class SearchCondition {
  readonly holds: Term['holds'];
  readonly #tokens: string[];

  constructor(
    text: string | undefined,
    private readonly names: Record<string, string>,
    private readonly values: WireItem,
    private readonly schema: SearchSchema,
  ) {
    this.#tokens = text?.match(/[#:]?\w+|[<>=]+|\S/g) ?? [];
    const { holds, attributes, pinned } =
      text === undefined ? { holds: () => true, attributes: [], pinned: [] } : this.#or();
    demand(this.#tokens.length === 0, 'Invalid SearchConditionExpression: Syntax error');
    const { hash } = schema;
    const onHash = attributes.filter((name) => name === hash).length;
    demand(!hash || onHash > 0, 'SearchConditionExpression must be provided when SearchSchema has a HASH key');
    demand(
      !hash || (onHash === 1 && pinned.includes(hash)),
      'Invalid SearchConditionExpression: the HASH key takes one condition, with =, outside any OR or NOT',
    );
    this.holds = holds;
  }

  #or(): Term {
    const terms = this.#list('OR', () => this.#and());
    if (terms.length === 1) return terms[0] as Term;
    const attributes = terms.flatMap((term) => term.attributes);
    return { holds: (item) => terms.some(({ holds }) => holds(item)), attributes, pinned: [] };
  }

  #and(): Term {
    const terms = this.#list('AND', () => this.#term());
    return {
      holds: (item) => terms.every(({ holds }) => holds(item)),
      attributes: terms.flatMap(({ attributes }) => attributes),
      pinned: terms.flatMap(({ pinned }) => pinned),
    };
  }

  #term(): Term {
    if (this.#take('NOT')) return negated(this.#term());
    if (this.#tokens[0] === '(') return this.#inParentheses(() => this.#or());
    const first = this.#tokens.shift() ?? '';
    if (this.#tokens[0] === '(') {
      demand(/^attribute_(not_)?exists$/.test(first), 'Invalid SearchConditionExpression: The function is not allowed');
      const name = this.#inParentheses(() => this.#attribute(this.#tokens.shift() ?? ''));
      const exists = { holds: (item: WireItem) => name in item, attributes: [name], pinned: [] };
      return first === 'attribute_exists' ? exists : negated(exists);
    }
    const name = this.#attribute(first);
    const operator = this.#tokens.shift()?.toUpperCase() ?? '';
    const test = this.#test(name, operator === '<>' ? '=' : operator);
    const holds = (item: WireItem): boolean => item[name] !== undefined && test(scalarOf(item[name]));
    const term = { holds, attributes: [name], pinned: operator === '=' ? [name] : [] };
    return operator === '<>' ? negated(term) : term;
  }

  #test(name: string, operator: string): (stored: Scalar) => boolean {
    if (operator === 'IN') {
      const list = this.#inParentheses(() => this.#list(',', () => this.#value(name)));
      demand(list.length <= 100, 'Invalid SearchConditionExpression: The IN operator has too many operands');
      return (stored) => list.includes(stored);
    }
    const isNumber = this.schema.types.get(name) === 'N';
    demand(operator === '=' || isNumber, 'Invalid comparator used in SearchConditionExpression');
    const value = this.#value(name);
    const compare = comparisons[operator];
    if (compare) return (stored) => compare(stored, value);
    demand(operator === 'BETWEEN' && this.#take('AND'), 'Invalid SearchConditionExpression: Syntax error');
    const high = this.#value(name);
    return (stored) => stored >= value && stored <= high;
  }

  #attribute(token: string): string {
    const name = this.names[token] ?? token;
    demand(this.schema.types.has(name), `SearchConditionExpression names ${name}, which is not in the SearchSchema`);
    return name;
  }

  #value(name: string): Scalar {
    const [value, type] = [this.values[this.#tokens.shift() ?? ''], this.schema.types.get(name) ?? 'S'];
    demand(value?.[type], `The value for ${name} must have the type ${type}, and not be empty`);
    return scalarOf(value);
  }

  #list<T>(separator: string, read: () => T): T[] {
    const list = [read()];
    while (this.#take(separator)) list.push(read());
    return list;
  }

  #inParentheses<T>(read: () => T): T {
    demand(this.#take('('), 'Invalid SearchConditionExpression: Syntax error');
    const inner = read();
    demand(this.#take(')'), 'Invalid SearchConditionExpression: Syntax error');
    return inner;
  }

  #take(token: string): boolean {
    return this.#tokens[0]?.toUpperCase() === token && this.#tokens.shift() !== undefined;
  }
}

/** It holds for an item that lacks the attribute. */
function negated({ holds, attributes }: Term): Term {
  return { holds: (item) => !holds(item), attributes, pinned: [] };
}
