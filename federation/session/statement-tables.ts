import type { StoreTable } from '../plan/plan-tree.js';
import type { Snapshot } from '../snapshot.js';
import type { Committer } from '../write/committer.js';
import { justWritten, versioned } from '../write/fresh-reads.js';
import { withOwnWrites } from '../write/own-writes.js';
import type { PendingWrites } from '../write/pending.js';

/** The store tables as one statement sees them: with its transaction's writes, and with versions where it changes one. */
export class StatementTables {
  private readonly seen = new Map<number, StoreTable>();

  constructor(
    private readonly snapshot: Snapshot,
    private readonly pending: PendingWrites,
    private readonly committer: Committer,
  ) {}

  byDevice(device: number): StoreTable {
    const table = this.seen.get(device) ?? this.current(this.snapshot.tableByDevice(device));
    this.seen.set(device, table);
    return table;
  }

  byOid(oid: number): StoreTable | undefined {
    const table = this.snapshot.tableByOid(oid);
    return table && this.byDevice(table.device);
  }

  /** From here on, the table is read with versions. */
  toChange(device: number): StoreTable {
    const table = this.byDevice(device);
    this.seen.set(device, { ...table, source: versioned(table.source) });
    return this.byDevice(device);
  }

  private current(table: StoreTable): StoreTable {
    const stored = this.committer.isJustWritten(table.source.table) ? justWritten(table.source) : table.source;
    const own = this.pending.of(table.source.table);
    return { ...table, source: own ? withOwnWrites(stored, own) : stored };
  }
}
