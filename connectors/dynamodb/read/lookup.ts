import type { Field } from '../../../catalog/predicate.js';
import type { Lookup, LookupRequest, Sink } from '../../../catalog/read.js';
import type { Row, Value } from '../../../catalog/table.js';
import { equalityKey } from '../../../catalog/values/compare.js';
import { rowDecoder } from '../model/decode.js';
import type { Matcher } from '../model/matcher.js';
import type { TableModel } from '../model/table.js';
import type { LookupStrategy } from '../plan/plan-lookup.js';
import { type Cursor, Cursors } from './cursors.js';
import { inParallel } from './in-parallel.js';
import { pageMaker } from './pages.js';
import { CursorReader } from './reader.js';
import type { Requests } from './requests.js';

type Key = readonly Value[];

export function startLookup(
  model: TableModel,
  request: LookupRequest,
  strategy: LookupStrategy,
  requests: Requests,
  matches: Matcher,
  sink: Sink,
): Lookup {
  const fields = strategy.used.map((position) => request.keyFields[position] as Field);
  const decodeKey = rowDecoder(
    model,
    fields.map(({ column }) => column),
  );
  const pageOf = pageMaker(model, request);
  const cursors = new Cursors(requests, strategy.route);
  const spell = (key: Row): string =>
    JSON.stringify(fields.map(({ type }, at) => key[at] && equalityKey(type, key[at])));

  // Keys that differ only in fields which the index cannot use come to the same items.
  const fetched = fields.length < request.keyFields.length ? new Set<string>() : undefined;
  const isNew = (key: Key): boolean => !fetched || fetched.size < fetched.add(spell(key)).size;

  /** A range can hold the items of other keys, which are for their own fetch to deliver. */
  const readerOf = (keys: readonly Key[], over: readonly Cursor[]): CursorReader => {
    const wanted = new Set(keys.map(spell));
    const matchesKeys: Matcher = (item) => {
      const parts = matches(item);
      return parts && wanted.has(spell(decodeKey(item, parts))) ? parts : undefined;
    };
    const { pageSize } = requests.context;
    return new CursorReader(over, { pageOf: (items) => pageOf(items, matchesKeys), sink, pageSize });
  };

  return {
    async fetch(given) {
      const keys = given.map((key) => strategy.used.map((position) => key[position] as Value)).filter(isNew);
      const whole: Key[] = [];
      const readers: (() => Promise<unknown>)[] = [];
      for (const key of keys) {
        const ranges = request.rowsPerKey === undefined ? undefined : strategy.rangesOf([key]);
        if (!ranges?.every(strategy.directionOf)) {
          whole.push(key);
          continue;
        }
        for (const range of ranges) {
          const reader = readerOf([key], cursors.over([range], [], strategy.directionOf(range)));
          readers.push(() => reader.advance(request.rowsPerKey ?? Infinity));
        }
      }
      readers.push(() => readerOf(whole, cursors.over(strategy.rangesOf(whole))).advance(Infinity));
      await inParallel(readers, (read) => read());
    },
    async close() {},
  };
}
