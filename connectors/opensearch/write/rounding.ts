import { canonicalDecimal } from '../../../catalog/values/decimal.js';
import { parseExactly } from '../../../catalog/values/exact-json.js';
import { ExactNumber, type Stored } from '../../../catalog/values/stored.js';
import type { Change } from '../../../catalog/writing.js';
import { fieldsOf } from '../mapping.js';
import type { IndexFacts } from './inspection.js';

/** To keep vectors out of `_source`, the k-NN plugin parses and prints each document, with its fractions as doubles. */
export function roundsFractions({ settings, mappings }: IndexFacts): boolean {
  if (settings['index.knn.derived_source.enabled'] !== 'true') return false;
  return [...fieldsOf(mappings).values()].some(({ property }) => property.type === 'knn_vector');
}

function* numbersIn(value: Stored): Iterable<string> {
  if (value instanceof ExactNumber) yield value.text;
  else if (typeof value === 'object' && value !== null)
    for (const member of Object.values(value)) yield* numbersIn(member);
}

/** The first fraction in the change that no double prints as. */
export function inexactFraction({ source, contents }: Change): string | undefined {
  for (const { name, type } of source.table.columns) {
    if (type !== 'numeric' && type !== 'jsonb') continue;
    const values = [contents.get(name)].flat().filter((value) => typeof value === 'string');
    for (const number of numbersIn(parseExactly(`[${values}]`) as Stored)) {
      if (number.includes('.') && canonicalDecimal(number) !== canonicalDecimal(String(Number(number)))) return number;
    }
  }
  return undefined;
}
