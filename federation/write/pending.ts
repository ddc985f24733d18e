import { SqlError, SqlState, TableChanged } from '../../catalog/errors.js';
import { qualifiedName } from '../../catalog/quoting.js';
import { extendsShape, sameShape } from '../../catalog/shape.js';
import type { Table } from '../../catalog/table.js';
import type { MemoryAccount } from '../engine/memory.js';
import type { StoreTable } from '../plan/plan-tree.js';
import { charactersOf, type PendingChange } from './changes.js';
import type { Difference } from './differences.js';

/** What a transaction does to the records of one table, by each key's values as JSON. */
export type TableDifferences = ReadonlyMap<string, Difference>;

function writesIn(difference: Difference | undefined): number {
  return difference && difference.change.kind !== 'check' ? 1 : 0;
}

/** Roughly the memory of an entry. A version can hold the whole record, which `after` then holds again. */
function bytesOf(difference: Difference | undefined): number {
  return difference ? 600 + 60 * difference.after.size + 2 * charactersOf(difference.change) : 0;
}

function union(one: readonly string[] = [], other: readonly string[] = []): string[] {
  return [...new Set([...one, ...other])];
}

/** What two changes to one record come to. It depends on all that either did, as the record was first read. */
function combined(earlier: PendingChange, { change: later, after }: Difference): PendingChange {
  const { version } = earlier;
  const dependsOn = union(earlier.dependsOn, later.dependsOn);
  const filtersOnExtra = earlier.filtersOnExtra || later.filtersOnExtra;
  const both = { ...later, version, dependsOn, filtersOnExtra, members: union(earlier.members, later.members) };
  if (later.kind === 'check') return { ...both, kind: earlier.kind, contents: earlier.contents };
  if (later.kind === 'delete') return version === undefined ? { ...both, kind: 'check', dependsOn: [] } : both;
  if (later.kind === 'update' && (earlier.kind === 'update' || earlier.kind === 'check'))
    return { ...both, contents: new Map([...earlier.contents, ...later.contents]) };
  return { ...both, kind: version === undefined ? 'insert' : 'replace', contents: after };
}

/** Throws if a refresh has dropped a table that the changes go to, or given it other keys or types. */
export function requireSameTables(changes: readonly PendingChange[], catalog: readonly StoreTable[]): void {
  for (const written of new Set(changes.map(({ source }) => source.table))) {
    const { source } =
      catalog.find(({ source: { table } }) => table.schema === written.schema && table.name === written.name) ?? {};
    if (source && extendsShape(source.table, written)) continue;
    const how = source ? 'it has other keys or types than this transaction wrote' : 'it is gone';
    throw new TableChanged(written, how);
  }
}

/** The write set of an open transaction: one net change for each record that it matched. */
export class PendingWrites {
  /** How many of the changes are not checks. */
  written = 0;
  /** By the name of the table, which outlasts a refresh of the catalog. */
  private readonly state = new Map<string, Map<string, Difference>>();
  /** Each savepoint with what it takes to undo all that has happened since. */
  private readonly savepoints: { readonly name: string; readonly undo: (() => void)[] }[] = [];
  private bytes = 0;

  constructor(private readonly memory: MemoryAccount) {}

  get size(): number {
    return Array.from(this.state.values()).reduce((sum, { size }) => sum + size, 0);
  }

  /** Throws if the table's columns have changed, since rows made for the old ones can be neither read nor changed further. */
  of(table: Table): TableDifferences | undefined {
    const differences = this.state.get(qualifiedName(table));
    const [first] = differences?.values() ?? [];
    if (!first) return undefined;
    if (sameShape(table, first.change.source.table)) return differences;
    throw new SqlError(
      SqlState.serializationFailure,
      `the columns of ${table.schema}.${table.name} have changed since this transaction wrote to it`,
      { hint: 'Run the transaction again.' },
    );
  }

  changes(): PendingChange[] {
    return Array.from(this.state.values(), (differences) =>
      Array.from(differences.values(), ({ change }) => change),
    ).flat();
  }

  /** Returns what the transaction now does to that record. */
  add(difference: Difference): PendingChange {
    const name = qualifiedName(difference.change.source.table);
    const differences = this.state.get(name) ?? new Map<string, Difference>();
    this.state.set(name, differences);
    const key = JSON.stringify(difference.change.key);
    const put = (next: Difference | undefined): void => {
      this.written += writesIn(next) - writesIn(differences.get(key));
      if (next) differences.set(key, next);
      else differences.delete(key);
    };
    const earlier = differences.get(key);
    const change = earlier ? combined(earlier.change, difference) : difference.change;
    const entry = { change, after: difference.after };
    // A savepoint keeps the entry that this one replaces.
    const bytes = bytesOf(entry) - (this.savepoints.length > 0 ? 0 : bytesOf(earlier));
    this.memory.charge(bytes);
    this.bytes += bytes;
    put(entry);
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
    this.memory.charge(-this.bytes);
    this.bytes = 0;
    this.state.clear();
    this.written = 0;
    this.savepoints.length = 0;
  }

  private takeFrom(name: string): (() => void)[] {
    return this.savepoints
      .splice(this.savepoints.findLastIndex((savepoint) => savepoint.name === name))
      .flatMap(({ undo }) => undo);
  }
}
