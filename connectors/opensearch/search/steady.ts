import { randomInt } from 'node:crypto';
import { badArgument } from '../../../catalog/search.js';
import { isObject, type Stored, type StoredObject } from '../../../catalog/values/stored.js';
import { Unfit } from '../../../catalog/write-errors.js';
import type { Query } from '../dsl/query.js';
import type { Layout } from '../mapping/layout.js';
import { dateWriter } from '../write/date-formats.js';
import { mapAt, mapClauses, mapMembers } from './clauses.js';

const decays = ['gauss', 'exp', 'linear'];
const bounds = new Set(['gt', 'gte', 'lt', 'lte', 'from', 'to']);

/**
 * A page starts at the last page's score, so scores that move between requests would lose and repeat documents. This
 * gives `now` one value, and `random_score` a seed.
 */
export function steadied(query: Query, layout: Layout): Query {
  const now = `${new Date().toISOString().slice(0, 19)}.000000Z`;
  const seed = randomInt(2 ** 31);

  /** A date with `now` replaced by its value. Undefined if the field's format cannot hold that. */
  function pinned(date: Stored, field: Stored | undefined, format?: Stored): Stored | undefined {
    const property = layout.properties(String(field)).find(({ type }) => type?.startsWith('date'));
    if (!property || typeof date !== 'string' || !date.startsWith('now')) return date;
    try {
      const write = dateWriter(typeof format === 'string' ? { ...property, format } : property);
      return `${write(now, undefined)}||${date.slice('now'.length)}`;
    } catch (error) {
      if (error instanceof Unfit) return undefined;
      throw error;
    }
  }

  function withOrigin(options: StoredObject, field: Stored | undefined): StoredObject {
    const origin = pinned(options.origin ?? 'now', field);
    if (origin !== undefined) return { ...options, origin };
    throw badArgument(
      `"now" would move between pages, and the format of ${field} cannot hold it`,
      'Give a date as "origin".',
    );
  }

  const byField = (body: Stored, change: (options: StoredObject, field: string) => Stored): Stored =>
    isObject(body) ? mapMembers(body, (each, field) => (isObject(each) ? change(each, field) : each)) : body;

  const steadyFunction = (scorer: StoredObject): StoredObject =>
    mapMembers(scorer, (options, name) => {
      if (name === 'random_score' && isObject(options)) return { seed, field: '_seq_no', ...options };
      if (!decays.includes(name)) return options;
      return byField(options, withOrigin);
    });

  return mapClauses(query, ({ kind, body }) => {
    if (kind === 'function_score') return mapAt(steadyFunction(body), ['functions'], steadyFunction) as StoredObject;
    if (kind === 'distance_feature') return withOrigin(body, body.field);
    if (kind !== 'range') return body;
    return byField(body, (range, field) =>
      mapMembers(range, (bound, name) => (bounds.has(name) ? pinned(bound, field, range.format) : undefined) ?? bound),
    ) as StoredObject;
  });
}
