import type { AttributeValue } from '@aws-sdk/client-dynamodb';
import type { PlacedColumn } from '../../../catalog/columns.js';
import { Unfit } from '../../../catalog/write-errors.js';
import type { Contents } from '../../../catalog/writing.js';
import { TimeForms } from '../../time-forms.js';
import { partsOf } from '../model/entity.js';
import { attributeFrom, attributeOf, elementsOf, type Item, type KeyType, textOf, typeOf } from '../model/item.js';
import { allKeys, type Key } from '../model/layout.js';
import { keyTypeOf, storedIn, type TableModel } from '../model/table.js';
import { encode } from './encode.js';

/** How the sampled items store one column. */
interface Usage {
  /** One of the values, if all have one type. New text is a string whatever it spells, so it gets none. */
  readonly example: AttributeValue | undefined;
  readonly isSampled: boolean;
  readonly times: TimeForms | undefined;
  readonly keyType: KeyType | undefined;
}

/** Stores a value as the one it replaces is stored, or else as the table's sampled items store theirs. */
export class Precedent {
  readonly keys: ReadonlyMap<string, Key>;
  readonly #items: readonly Item[];
  readonly #usages = new Map<string, Usage>();
  readonly #copiedParts: ReadonlySet<string>;

  constructor(private readonly model: TableModel) {
    const { entity, layout, sample } = model;
    this.keys = allKeys(layout);
    this.#items = sample.items.filter((item) => !entity || partsOf(entity, item));
    const isCopied = ([name, type]: [string, KeyType]): boolean => {
      const texts = this.#items.map(
        (item) => [entity && partsOf(entity, item)?.get(name), attributeOf(item, name)] as const,
      );
      return texts.some(([part]) => part) && texts.every(([part, copy]) => part === textOf(copy, type));
    };
    this.#copiedParts = new Set([...(entity?.parts ?? [])].filter(isCopied).map(([name]) => name));
  }

  /** `before` is empty for a new item. */
  attributeFor(column: PlacedColumn, contents: NonNullable<Contents>, before: Item): AttributeValue {
    const { example, isSampled, times, keyType } = this.#usageOf(column);
    const old = storedIn(this.model, column, before);
    (isSampled ? times : timesAmong(column, [old]))?.check(column, contents);
    // A key is spelled as most are, since it is sorted and looked up among them.
    const spelled = keyType === 'S' ? this.model.spelledKeys.get(column.name) : undefined;
    const like = spelled ? { S: spelled.example } : (old ?? example);
    // An index's key has its type whatever the item held.
    return encode(column, contents, keyType && like?.[keyType] === undefined ? attributeFrom('', keyType) : like);
  }

  /** The text of a part of an entity's keys. */
  partFor(column: PlacedColumn, contents: NonNullable<Contents>, before: Item): string {
    const type = this.#usageOf(column).keyType as KeyType;
    const text = textOf(this.attributeFor(column, contents, before), type);
    if (text !== undefined) return text;
    throw new Unfit(`it is part of a key of type ${type}, which cannot hold this value`, 'Write another value.');
  }

  /** Whether the items repeat this part of their keys in an attribute of the same name. */
  copies(part: string): boolean {
    return this.#copiedParts.has(part);
  }

  #usageOf(column: PlacedColumn): Usage {
    const { name, type, array } = column;
    const known = this.#usages.get(name);
    if (known) return known;
    const items = [...this.#items, ...this.model.sample.indexed];
    const values = items.flatMap((item) => storedIn(this.model, column, item) ?? []);
    const isUniform = new Set(values.map(typeOf)).size === 1;
    const usage = {
      example: isUniform && (array || type !== 'text') ? values[0] : undefined,
      isSampled: values.length > 0,
      times: timesAmong(column, values),
      keyType: keyTypeOf(this.model, column),
    };
    this.#usages.set(name, usage);
    return usage;
  }
}

function timesAmong({ type }: PlacedColumn, values: readonly (AttributeValue | undefined)[]): TimeForms | undefined {
  const texts = values.flatMap((value) => elementsOf(value) ?? [value]).flatMap((value) => value?.S ?? []);
  return type === 'text' ? TimeForms.of(texts) : undefined;
}
