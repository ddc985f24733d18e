import { rewritten } from '../../catalog/rewrite.js';
import type { Source } from '../../catalog/source.js';

/** Sources that see the latest writes, where a store would otherwise answer from a replica that lags. */

/**
 * For finding the rows that a statement changes. Each comes with its version. Ids take memory for every row, and a table
 * that is scanned once needs none, unless a lookup gives way to a whole read.
 */
export function versioned(source: Source, isScannedOnce: boolean): Source {
  let identify = !isScannedOnce;
  const fresh = rewritten(source, {
    request: (request) => ({ ...request, versioned: true, identify }),
    consistentRead: true,
  });
  const { lookups } = fresh;
  return {
    ...fresh,
    lookups: lookups && {
      ...lookups,
      open(plan, context, sink) {
        identify = true;
        return lookups.open(plan, context, sink);
      },
    },
  };
}

/** Reads a `versioned` source as freshly, and leaves the versions out. */
export function withoutVersions(source: Source): Source {
  return rewritten(source, {
    sink:
      (sink, { columns }) =>
      (page) =>
        sink({ ...page, rows: page.rows.map((row) => row.slice(0, columns.length)) }),
  });
}
