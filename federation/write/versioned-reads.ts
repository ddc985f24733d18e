import { rewritten } from '../../catalog/rewrite.js';
import type { Source } from '../../catalog/source.js';

/** The table that a statement changes is read consistently, and with the version of each record. */

/**
 * The source with each row ending in its version. Ids take memory for every row, and a
 * table that is scanned once needs none, unless a lookup gives way to a scan.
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

/** Reads a `versioned` source, and leaves the versions out. */
export function withoutVersions(source: Source): Source {
  return rewritten(source, {
    sink:
      (sink, { columns }) =>
      (page) =>
        sink({ ...page, rows: page.rows.map((row) => row.slice(0, columns.length)) }),
  });
}
