import { SqlError, SqlState } from '../../catalog/errors.js';
import type { Arguments, TableFunction, Wanted } from '../../catalog/functions.js';
import type { Predicate, Verdict } from '../../catalog/predicate.js';
import type { AccessPath, ReadContext, Reader, ScanPlan, ScanRequest, Sink, SortKey } from '../../catalog/read.js';
import { sumOfEstimates } from '../../catalog/read.js';
import type { Source } from '../../catalog/source.js';
import type { Column, Row } from '../../catalog/table.js';
import { callColumn, callsIn, isAboutCall } from '../plan/table-functions.js';
import type { Calls } from './calls.js';

/** Shows a table function to the planner as a table that holds the rows of all its calls, with the call as its key. */

const rankColumn = 'rank';

/** The estimate of a scan that names no call: so high that any plan which knows the calls is cheaper. */
const unknownCalls = { path: 'Search', rows: 1e6, records: 1e12, requests: 1, readUnits: 0 };
/** The arguments of a lateral call are not known while planning. */
const rowsPerCall = 100;
const concurrentCalls = 8;

export function columnsOf({ columns }: TableFunction): Column[] {
  const rank: Column = { name: rankColumn, type: 'bigint', array: false };
  return [...columns.toSpliced(1, 0, rank), { name: callColumn, type: 'text', array: false }];
}

/** The first and last rank that a condition allows, if that is all it says. */
function ranksIn(predicate: Predicate): readonly [number, number] | undefined {
  if (!('field' in predicate) || predicate.field.column !== rankColumn) return undefined;
  if (predicate.kind === 'in' && !predicate.negated && predicate.values.length === 1)
    return [Math.ceil(Number(predicate.values[0])), Math.floor(Number(predicate.values[0]))];
  if (predicate.kind !== 'compare' || !/^-?\d{1,15}$/.test(predicate.value)) return undefined;
  const { operator, value } = predicate;
  const step = operator.endsWith('=') ? 0 : 1;
  return operator.startsWith('>') ? [Number(value) + step, Infinity] : [1, Number(value) - step];
}

function rankRange(filter: readonly Predicate[]): { first: number; last: number } {
  const ranges = filter.map(ranksIn).filter((range) => range !== undefined);
  return { first: Math.max(1, ...ranges.map(([first]) => first)), last: Math.min(...ranges.map(([, last]) => last)) };
}

function verdictOn(predicate: Predicate): Verdict {
  const isExact = ranksIn(predicate) || isAboutCall(predicate);
  return isExact ? { trust: 'exact' } : { trust: 'local', reason: 'it would change the ranking' };
}

function followsRank([first, ...others]: readonly SortKey[]): boolean {
  if (!first || first.column === rankColumn) return !first?.descending;
  return first.column === 'score' && first.descending && followsRank(others);
}

/** Each call is one split of a scan. */
export function functionSource(definition: TableFunction, calls: Calls): Source {
  const { name, parameters } = definition;
  const table = {
    schema: 'pgspan',
    name,
    storeName: name,
    columns: columnsOf(definition),
    primaryKey: [callColumn, rankColumn],
    estimatedRows: rowsPerCall,
    comment: definition.comment,
  };
  const unplanned = (): SqlError =>
    new SqlError(SqlState.featureNotSupported, `pgspan.${name} cannot be called here`, {
      hint: 'Call it in FROM, outside any function and without ORDINALITY, with constants, parameters or columns of earlier tables. Move a subquery in its arguments to FROM, and write one around it as a LATERAL join.',
    });
  const argumentsOf = (call: string): Arguments => {
    const args = calls.argumentsOf(call, parameters);
    if (!args) throw unplanned();
    return args;
  };
  const wantedBy = ({ columns, filter, expectedRows = Infinity }: ScanRequest): Wanted => {
    const { first, last } = rankRange(filter);
    const rows = Math.max(1, Math.min(first - 1 + expectedRows, last));
    return {
      columns: columns.filter((column) => column !== callColumn && column !== rankColumn),
      expectedRows: rows === Infinity ? undefined : rows,
    };
  };

  function open(call: string, request: ScanRequest, context: ReadContext, sink: Sink): Reader {
    const wanted = wantedBy(request);
    const { first, last } = rankRange(request.filter);
    const places = request.columns.map((column) => wanted.columns.indexOf(column));
    let seen = 0;
    const take = (page: readonly Row[]): void => {
      const start = Math.max(seen + 1, first);
      const kept = page.slice(start - seen - 1, Math.max(0, last - seen));
      seen += page.length;
      const own = (at: number, rank: number): string => (request.columns[at] === callColumn ? call : String(rank));
      sink({
        rows: kept.map((row, index) =>
          places.map((place, at) => (place < 0 ? own(at, start + index) : (row[place] ?? null))),
        ),
        ids: request.identify ? kept.map((_, index) => `${call} ${start + index}`) : undefined,
      });
    };
    const reader = definition.open(argumentsOf(call), wanted, calls.caller, context, take);
    return {
      close: () => reader.close(),
      ranOut: reader.ranOut && (() => seen < last && reader.ranOut?.()),
      async advance(rows) {
        const step = Math.min(Math.max(seen, first - 1) + rows, last) - seen;
        const more = step > 0 && (await reader.advance(step));
        if (!more && seen < last && last < Infinity) reader.ranOut?.();
        return more && seen < last;
      },
    };
  }

  /** Reads calls side by side. Each is closed when it is done, as it may hold a point in time. */
  function readCalls(
    list: readonly string[],
    rows: number,
    ...how: [ScanRequest, ReadContext, Sink]
  ): Promise<unknown> {
    return Promise.all(
      list.map(async (call) => {
        const reader = open(call, ...how);
        await reader.advance(rows).finally(() => reader.close());
      }),
    );
  }

  const source: Source = {
    table,
    planScan(request) {
      const verdicts = request.filter.map(verdictOn);
      const list = callsIn({ kind: 'and', operands: request.filter });
      if (!list) return { ...unknownCalls, verdicts, request, splits: [], ordered: false };
      const plans = list.map((call) => definition.plan(argumentsOf(call), wantedBy(request), calls.caller));
      const total = sumOfEstimates(plans);
      return {
        ...total,
        path: [...new Set(plans.map(({ path }) => path))].join(' and '),
        rows: Math.min(total.rows, rankRange(request.filter).last * list.length),
        scans: plans.some(({ scans }) => scans),
        verdicts,
        request,
        splits: list,
        ordered: list.length === 1 && followsRank(request.order),
      };
    },
    read({ request, splits: [call, ...others] }: ScanPlan<string>, context, sink) {
      if (call === undefined) throw unplanned();
      if (others.length === 0) return open(call, request, context, sink);
      const advance = (): Promise<boolean> =>
        readCalls([call, ...others], Infinity, request, context, sink).then(() => false);
      return { advance, close: async () => {} };
    },
    lookups: {
      plan(request, keys) {
        const { keyFields, filter, order, rowsPerKey } = request;
        if (keyFields.length !== 1 || keyFields[0]?.column !== callColumn) return undefined;
        const rows = keys * ((followsRank(order) && rowsPerKey) || rowsPerCall);
        const access: AccessPath = {
          ...unknownCalls,
          verdicts: filter.map(verdictOn),
          rows,
          records: rows,
          requests: keys,
        };
        return { ...access, request, split: null, batchSize: 1, concurrency: concurrentCalls };
      },
      open({ request }, context, sink) {
        const expectedRows = followsRank(request.order) ? request.rowsPerKey : undefined;
        return {
          close: async () => {},
          async fetch(keys) {
            const wanted = wantedBy({ ...request, expectedRows });
            for (const call of keys.flat()) {
              const access = definition.plan(argumentsOf(call), wanted, calls.caller);
              // A call that stops early is held to the budget as it reads, but a scan remains one.
              calls.caller.admit(source, {
                ...access,
                ...(wanted.expectedRows && { records: 0, readUnits: 0 }),
                verdicts: [],
              });
            }
            await readCalls(keys.flat(), expectedRows ?? Infinity, { ...request, expectedRows }, context, sink);
          },
        };
      },
    },
  };
  return source;
}
