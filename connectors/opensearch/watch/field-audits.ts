import type { StoredObject } from '../../../catalog/values/stored.js';
import { allOf, everything, exists, not, nothing, terms } from '../dsl/query.js';
import type { AggregationResult } from '../dsl/response.js';
import type { IndexedField } from '../mapping/layout.js';
import { type Audit, compileAudits } from '../pushdown/audits.js';

/**
 * A mapping does not show its history. Once `ignore_above` is raised or `dynamic: false` lifted, the values skipped
 * before are still unindexed, and only `_source` tells. So a field is audited once before a search relies on it.
 */
export interface FieldAudit {
  readonly field: IndexedField;
  /** The indexes in which the field has yet to pass. */
  readonly indexes: readonly string[];
  /** A document that has the field in the index may still lack one of its values there. */
  readonly partly: boolean;
}

/** How long a refresh may take beyond its interval. */
const refreshMarginMs = 1000;

/** One search for all the audits, of only the documents that could hide a value. `gapsIn` names the fields that fail. */
export function compileFieldAudits(
  due: readonly FieldAudit[],
  withScripts = true,
): { search: StoredObject; gapsIn(results: AggregationResult | undefined): string[] } {
  const compiled = due.map((audit) => compileAudits([auditOf(audit, withScripts)]));
  const aggs = due.map(({ indexes }, at) => [
    `#${at}`,
    { filter: terms('_index', indexes), aggs: compiled[at]?.aggregations },
  ]);
  return {
    search: { size: 0, track_total_hits: false, aggs: Object.fromEntries(aggs) },
    gapsIn: (results) => due.flatMap(({ field }, at) => (compiled[at]?.passed(results?.[`#${at}`]) ? [] : field.name)),
  };
}

function auditOf({ field, partly }: FieldAudit, withScripts: boolean): Audit {
  const lacking = partly ? everything : not(exists(field.name));
  const among = allOf([lacking, not(field.unindexed), not(field.malformed)]);
  if (!withScripts || (partly && !field.docValues)) return { kind: 'none', among };
  return { kind: 'source', among, field, holds: partly ? 'indexed' : 'nothing' };
}

/** Which fields have passed their audit in which indexes, and for how long that holds. */
export class PassedAudits {
  /** Goes up whenever a mapping is seen to have a newer version. */
  revision = 0;
  /** The longest `refresh_interval` of the indexes. */
  refreshMs = 1000;
  /** By path and index, the version of the mapping that passed. */
  private readonly passes = new Map<string, Map<string, number>>();
  private versions: ReadonlyMap<string, number> = new Map();
  /** By index, when its mapping was last seen to change. */
  private readonly changedAt = new Map<string, number>();

  /** Two changes to a mapping can set `ignore_above` and remove it again, which only its version shows. */
  covers({ field, partly }: Omit<FieldAudit, 'indexes'>, index: string): boolean {
    const passed = this.passes.get(field.path)?.get(index);
    const trustsLimit = field.kind === 'keyword' && (partly || field.unindexed === nothing);
    return passed !== undefined && (!trustsLimit || this.versionOf(index) <= passed + 1);
  }

  /** An audit just after a change counts for its own statement only: it cannot see the last writes before that change. */
  add({ field, indexes }: FieldAudit, sentAt: number): void {
    const passes = this.passes.get(field.path) ?? new Map<string, number>();
    this.passes.set(field.path, passes);
    for (const index of indexes) {
      const settledAt = (this.changedAt.get(index) ?? Number.NaN) + this.refreshMs + refreshMarginMs;
      if (!this.changedAt.has(index) || sentAt > settledAt) passes.set(index, this.versionOf(index));
    }
  }

  forget(isVoid: (index: string, path: string) => boolean): void {
    for (const [path, passes] of this.passes) {
      for (const index of passes.keys()) if (isVoid(index, path)) passes.delete(index);
    }
  }

  seeChange(index: string): void {
    this.changedAt.set(index, performance.now());
  }

  seeVersions(versions: ReadonlyMap<string, number>): void {
    if (versions === this.versions) return;
    const newer = [...versions].filter(([index, version]) => version > this.versionOf(index));
    for (const [index] of newer) if (this.versions.has(index)) this.seeChange(index);
    if (newer.length > 0) this.revision += 1;
    this.versions = versions;
  }

  /** The mapping of a new index has version 1. */
  private versionOf(index: string): number {
    return this.versions.get(index) ?? 1;
  }
}
