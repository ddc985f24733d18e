import type { AttributeValue } from '@aws-sdk/client-dynamodb';
import type { PlacedColumn } from '../../../catalog/columns.js';
import { partsOf } from '../model/entity.js';
import { attributeOf, type Item, type KeyType, textOf, typeOf, valueAt } from '../model/item.js';
import { allKeys, type Key } from '../model/layout.js';
import type { TableModel } from '../model/table.js';

/** How a table's sampled items store things, for values that have no predecessor to go by. */
export class Precedent {
  readonly keys: ReadonlyMap<string, Key>;
  readonly #items: readonly Item[];
  readonly #examples = new Map<string, AttributeValue | undefined>();
  readonly #copiedParts: ReadonlySet<string>;

  constructor({ entity, layout, sample }: TableModel) {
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

  /** A value of the column, if all have one type. New text is a string whatever it spells, so it gets none. */
  exampleOf({ name, path, type, array }: PlacedColumn): AttributeValue | undefined {
    if (!this.#examples.has(name)) {
      const values = this.#items.flatMap((item) => valueAt(item, path) ?? []).filter((value) => !value.NULL);
      const isUniform = new Set(values.map(typeOf)).size === 1;
      this.#examples.set(name, isUniform && (array || type !== 'text') ? values[0] : undefined);
    }
    return this.#examples.get(name);
  }

  /** Whether the items repeat this part of their keys in an attribute of the same name. */
  copies(part: string): boolean {
    return this.#copiedParts.has(part);
  }
}
