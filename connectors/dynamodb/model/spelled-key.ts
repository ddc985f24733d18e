import type { PlacedColumn } from '../../../catalog/columns.js';
import type { ScalarType, Value } from '../../../catalog/table.js';
import { type ScalarConverter, scalarConverter } from '../../../catalog/values/convert.js';
import { canonicalDecimal } from '../../../catalog/values/decimal.js';
import type { Parts } from './entity.js';
import { attributeOf, type Item, type KeyType, textOf } from './item.js';
import { spellLike } from './spelling.js';

/** Each spelling is one more key in every lookup. */
const maxSpellings = 8;

/** Those that are looked for whatever the sample has. */
const usualSpellings: Partial<Record<ScalarType, string[]>> = {
  uuid: ['', 'A'],
  timestamptz: ['', '2000-01-01T00:00:00Z'],
};

export interface KeyedItem {
  readonly item: Item;
  readonly parts: Parts;
}

/** A key, or a part of one, under a column type whose values can each be stored in several ways, as a uuid's can. */
export class SpelledKey {
  /** An example of each spelling, the commonest first. */
  #examples: readonly string[];
  #isEnumerable = true;
  readonly #convert: ScalarConverter;

  constructor(
    readonly column: PlacedColumn,
    private readonly type: KeyType,
    private readonly isPart: boolean,
  ) {
    this.#examples = usualSpellings[column.type] ?? [''];
    this.#convert = scalarConverter(column.type, column.format);
  }

  /** Whether `spellingsOf` gives every way in which the table is known to store a value. */
  get isEnumerable(): boolean {
    return this.#isEnumerable;
  }

  /** What to spell a new value like. */
  get example(): string {
    return this.#examples[0] as string;
  }

  /** The same key, to be looked up under its known spellings or else by a range. */
  enumerable(isEnumerable: boolean): SpelledKey {
    const key = new SpelledKey(this.column, this.type, this.isPart);
    key.#examples = this.#examples;
    key.#isEnumerable = isEnumerable;
    return key;
  }

  /** Takes the spellings of these items. Gives those items that had a new one. */
  learn(members: readonly KeyedItem[]): Item[] {
    const novel: Item[] = [];
    for (const member of members) {
      if (this.#isEnumerable && !this.foresees(member)) {
        const text = this.#textIn(member) as string;
        if (this.#examples.length < maxSpellings) this.#examples = [...this.#examples, text];
        this.#isEnumerable = this.foresees(member);
        novel.push(member.item);
      }
    }
    const followers = (example: string): number => members.filter((member) => this.foresees(member, [example])).length;
    const counted = this.#examples.map((example) => ({ example, count: followers(example) }));
    this.#examples = counted.sort((a, b) => b.count - a.count).map(({ example }) => example);
    return novel;
  }

  /** Whether a lookup of the item's value would name its key. A value that does not fit is an error for its reader. */
  foresees(member: KeyedItem, examples = this.#examples): boolean {
    const value = this.valueIn(member);
    const text = this.#textIn(member);
    return value === undefined || examples.some((example) => this.#spell(value, example) === text);
  }

  spellingsOf(value: Value): string[] {
    return [...new Set(this.#examples.flatMap((example) => this.#spell(value, example) ?? []))];
  }

  valueIn(member: KeyedItem): Value | undefined {
    const text = this.#textIn(member);
    return text === undefined ? undefined : this.#convert(text);
  }

  #textIn({ item, parts }: KeyedItem): string | undefined {
    const name = String(this.column.path[0]);
    return this.isPart ? parts.get(name) : textOf(attributeOf(item, name), this.type);
  }

  #spell(value: Value, example: string): string | undefined {
    const text = spellLike(this.column, value, example);
    return text !== undefined && this.type === 'N' ? canonicalDecimal(text) : text;
  }
}
