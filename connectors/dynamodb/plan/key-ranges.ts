import { canBeKey, hasKey, type Index, type Key } from '../model/layout.js';
import type { TableModel } from '../model/table.js';
import { attributeSlot, type Box } from './boxes.js';
import { withEntityKeys } from './entity-keys.js';
import { isExactTest } from './expression.js';
import { anyValue, hull, pointsOf, type Span, union } from './spans.js';
import { acceptedSpans } from './stored-form.js';

/** What one Query or one get covers: values for an index's first keys, and perhaps a span of the next. */
export interface KeyRange {
  readonly equal: readonly string[];
  readonly span?: Span;
}

export interface Coverage {
  /** They do not overlap. Undefined if the index has to be scanned. */
  readonly ranges: readonly KeyRange[] | undefined;
  /** Whether the ranges hold nothing outside the boxes. */
  readonly exact: boolean;
}

/** The spans of each of an index's keys, in its order. */
type KeyBox = readonly (readonly Span[])[];

/** Beyond so many combinations of the values of several keys, a span around the later ones is read instead. */
const maxCombinations = 10_000;

/** How to find the items of the boxes in the index. Undefined if it may lack some of them. */
export function coverageOf(model: TableModel, index: Index, given: readonly Box[]): Coverage | undefined {
  const { entity, layout } = model;
  const boxes = entity ? given.flatMap((box) => withEntityKeys(entity, index, box) ?? []) : given;
  // An item that lacks any key of an index is not in it.
  const sparse = index.keys.filter(({ name }) => !hasKey(layout.primary, name));
  if (!boxes.every((box) => sparse.every(({ name }) => box.has(attributeSlot(name))))) return undefined;

  const splitter = new Splitter(index.keys);
  const keyBoxes = boxes.map((box) => splitter.keyBox(box)).filter((box) => box.every(({ length }) => length > 0));
  const ranges = splitter.split(keyBoxes, []);
  return { ranges, exact: splitter.exact };
}

class Splitter {
  exact = true;

  constructor(private readonly keys: readonly Key[]) {}

  keyBox(box: Box): KeyBox {
    let combinations = 1;
    return this.keys.map((key) => {
      const wanted = box.get(attributeSlot(key.name))?.spans ?? anyValue;
      const accepted = acceptedSpans(wanted, (text) => canBeKey(text, key));
      const spans = accepted.exact ? accepted.spans : union(accepted.spans, key.type);
      const tooMany = combinations > 1 && spans.length > 1 && combinations * spans.length > maxCombinations;
      this.exact &&= accepted.exact && !tooMany;
      if (tooMany) return [hull(spans)];
      combinations *= spans.length;
      return spans;
    });
  }

  /** Key by key: a value that boxes share is read once, and the first key that is not down to values ends the range. */
  split(boxes: readonly KeyBox[], equal: readonly string[]): KeyRange[] | undefined {
    const depth = equal.length;
    const key = this.keys[depth];
    if (!key) return [{ equal }];

    const groups = groupByValue(boxes, depth);
    if (groups) {
      const ranges = Array.from(groups, ([value, group]) => this.split(group, [...equal, value]));
      return ranges.every((each) => each !== undefined) ? ranges.flat() : undefined;
    }
    if (key.role === 'partition') return undefined;

    const spans = union(
      boxes.flatMap((box) => box[depth] ?? []),
      key.type,
    );
    const laterKeysFree = boxes.every((box) =>
      box
        .slice(depth + 1)
        .flat()
        .every(({ low, high }) => !low && !high),
    );
    this.exact &&= laterKeysFree && spans.every((span) => isExactTest(span, key.type));
    return spans.map((span) => (span.low || span.high ? { equal, span } : { equal }));
  }
}

function groupByValue(boxes: readonly KeyBox[], depth: number): Map<string, KeyBox[]> | undefined {
  const groups = new Map<string, KeyBox[]>();
  for (const box of boxes) {
    const values = pointsOf(box[depth] ?? []);
    if (!values) return undefined;
    for (const value of values) {
      const group = groups.get(value);
      if (group) group.push(box);
      else groups.set(value, [box]);
    }
  }
  return groups;
}

export function isGet(index: Index, { equal }: KeyRange): boolean {
  return index.name === undefined && equal.length === index.keys.length;
}
