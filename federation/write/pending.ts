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

/** The writes of an open transaction: one net change for each record, by the device of its table. */
export class PendingWrites {
  private readonly state = new Map<number, Map<string, Difference>>();
  /** Each with what it takes to undo all that has happened since. */
  private readonly savepoints: { readonly name: string; readonly undo: (() => void)[] }[] = [];

  get size(): number {
    return Array.from(this.state.values()).reduce((sum, { size }) => sum + size, 0);
  }

  of(device: number): TableDifferences | undefined {
    const differences = this.state.get(device);
    return differences?.size ? differences : undefined;
  }

  changes(): Change[] {
    return Array.from(this.state.values(), (differences) =>
      Array.from(differences.values(), ({ change }) => change),
    ).flat();
  }

  add(device: number, difference: Difference): void {
    const differences = this.state.get(device) ?? new Map<string, Difference>();
    this.state.set(device, differences);
    const key = JSON.stringify(difference.change.key);
    const put = (entry: Difference | undefined): void =>
      void (entry ? differences.set(key, entry) : differences.delete(key));
    const earlier = differences.get(key);
    const change = earlier ? combined(earlier.change, difference) : difference.change;
    put(change && { change, after: difference.after });
    this.savepoints.at(-1)?.undo.push(() => put(earlier));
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
