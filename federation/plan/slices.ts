import { SqlError, SqlState } from '../../catalog/errors.js';
import type { Slice } from '../../catalog/read.js';
import { rewritten } from '../../catalog/rewrite.js';
import type { Source } from '../../catalog/source.js';
import { constantValues } from './constants.js';
import { argumentsOf, functionName } from './expressions.js';
import { type Node, replaceNodes, withFields } from './nodes.js';
import { type PlanTree, qualsOf, type StoreTable } from './plan-tree.js';

/** `WHERE pgspan.slice(i, n)` is no condition on a row. It leaves the plan, and its table shrinks to that part. */

export interface Sliced {
  readonly statement: Node;
  /** By device. */
  readonly tables: ReadonlyMap<number, StoreTable>;
}

function sliceIn(qual: Node, { builtins }: PlanTree): Slice | undefined {
  if (functionName(qual, builtins) !== 'slice') return undefined;
  const [index, count] = argumentsOf(qual).map((argument) => constantValues(argument)?.[0]);
  if (index === undefined || count === undefined) return undefined;
  if (index !== null && Number(index) >= 0 && Number(index) < Number(count))
    return { index: Number(index), count: Number(count) };
  throw new SqlError(SqlState.invalidParameterValue, `there is no slice ${index ?? 'NULL'} of ${count ?? 'NULL'}`, {
    hint: 'The slices of pgspan.slice(i, n) are numbered from 0 to n - 1.',
  });
}

function partOf(source: Source, slice: Slice): Source {
  return { ...rewritten(source, { request: (request) => ({ ...request, order: [], slice }) }), lookups: undefined };
}

/** A slice that this leaves in the plan raises an error when Postgres evaluates it. */
export function takeSlices(tree: PlanTree): Sliced | undefined {
  const edits = new Map<Node, Node>();
  const tables = new Map<number, StoreTable>();
  for (const scan of tree.scans) {
    const qual = qualsOf(scan).find((candidate) => sliceIn(candidate, tree));
    if (!qual) continue;
    const { source, device } = scan.table;
    if (!source.slices || tree.scans.some((other) => other !== scan && other.table === scan.table)) {
      throw new SqlError(
        SqlState.featureNotSupported,
        `${source.table.schema}.${source.table.name} cannot be sliced here`,
        {
          hint: 'Slice a store table that the statement names once, and that the transaction has not changed.',
        },
      );
    }
    edits.set(scan.node, withFields(scan.node, { qual: qualsOf(scan).filter((other) => other !== qual) }));
    tables.set(device, { ...scan.table, source: partOf(source, sliceIn(qual, tree) as Slice) });
  }
  return edits.size === 0 ? undefined : { statement: replaceNodes(tree.statement, (node) => edits.get(node)), tables };
}
