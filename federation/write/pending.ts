import { isDeepStrictEqual } from 'node:util';
import { qualifiedName } from '../../catalog/ddl.js';
import { SqlError, SqlState } from '../../catalog/errors.js';
import type { Table } from '../../catalog/table.js';
import type { Change } from '../../catalog/writing.js';
import type { Difference } from './differences.js';

/** By the key's values as JSON. */
export type TableDifferences = ReadonlyMap<string, Difference>;

/** What two changes to one record come to, or undefined for nothing at all. */
function combined(earlier: Change, { change: later, after }: Difference): Change | undefined {
  const { version } = earlier;
  const dependsOn = [...new Set([...earlier.dependsOn, ...later.dependsOn])];
  if (later.kind === 'delete') return version === undefined ? undefined : { ...later, version, dependsOn };
  if (earlier.kind === 'update')
    return { ...later, version, dependsOn, contents: new Map([...earlier.contents, ...later.contents]) };
  return { ...later, kind: version === undefined ? 'insert' : 'replace', version, dependsOn, contents: after };
}

function shapeOf({ columns, primaryKey }: Table): unknown {
  return [primaryKey, columns.map(({ name, type, array }) => [name, type, array])];
}

/** The writes of an open transaction: one net change for each record, by the name of its table, which outlasts a refresh. */
export class PendingWrites {
  private readonly state = new Map<string, Map<string, Difference>>();
  /** Each with what it takes to undo all that has happened since. */
  private readonly savepoints: { readonly name: string; readonly undo: (() => void)[] }[] = [];

  get size(): number {
    return Array.from(this.state.values()).reduce((sum, { size }) => sum + size, 0);
  }

  /** Rows that were worked out for other columns can be neither read nor changed further. */
  of(table: Table): TableDifferences | undefined {
    const differences = this.state.get(qualifiedName(table));
    const [first] = differences?.values() ?? [];
    if (!first) return undefined;
    if (isDeepStrictEqual(shapeOf(first.change.source.table), shapeOf(table))) return differences;
    throw new SqlError(
      SqlState.serializationFailure,
      `the columns of ${table.schema}.${table.name} have changed since this transaction wrote to it`,
      { hint: 'Run the transaction again.' },
    );
  }

  changes(): Change[] {
    return Array.from(this.state.values(), (differences) =>
      Array.from(differences.values(), ({ change }) => change),
    ).flat();
  }

  /** Returns what the transaction now does to that record, if anything. */
  add(difference: Difference): Change | undefined {
    const name = qualifiedName(difference.change.source.table);
    const differences = this.state.get(name) ?? new Map<string, Difference>();
    this.state.set(name, differences);
    const key = JSON.stringify(difference.change.key);
    const put = (entry: Difference | undefined): void =>
      void (entry ? differences.set(key, entry) : differences.delete(key));
    const earlier = differences.get(key);
    const change = earlier ? combined(earlier.change, difference) : difference.change;
    put(change && { change, after: difference.after });
    this.savepoints.at(-1)?.undo.push(() => put(earlier));
    return change;
  }

  savepoint(name: string): void {
    this.savepoints.push({ name, undo: [] });
  }

  release(name: string): void {
    const undo = this.takeFrom(name);
    const outer = this.savepoints.at(-1)?.undo;
    for (const step of undo) outer?.push(step);
  }

  rollBackTo(name: string): void {
    for (const step of this.takeFrom(name).reverse()) step();
    this.savepoint(name);
  }

  clear(): void {
    this.state.clear();
    this.savepoints.length = 0;
  }

  private takeFrom(name: string): (() => void)[] {
    return this.savepoints
      .splice(this.savepoints.findLastIndex((savepoint) => savepoint.name === name))
      .flatMap(({ undo }) => undo);
  }
}
