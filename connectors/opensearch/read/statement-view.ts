import { SqlError, SqlState, TableChanged } from '../../../catalog/errors.js';
import type { ReadContext } from '../../../catalog/read.js';
import { auditOf, type Suspect } from '../audit.js';
import type { IndexTable } from '../index-table.js';
import { type IndexedField, Layout, type Restriction } from '../layout.js';
import { type Description, isSame, type Reliance, type Scope } from '../layout-watch.js';
import { digestOf } from '../mapping.js';
import { isAliased } from '../metadata.js';
import { allOf, anyOf, everything, type Query, terms } from '../query.js';
import type { Hit } from '../response.js';
import { hasSecurityPlugin } from '../security/plugin.js';
import { isRejection, Refusal } from '../transport/failure.js';
import { Searcher } from './searcher.js';
import { TableSearcher } from './table-searcher.js';
import type { Uuids } from './witness.js';

/**
 * Runs `attempt` with the layout last seen, and again if that proves out of date. An attempt delivers nothing itself: its
 * result may be thrown away. All results come from one and the same layout.
 */
export type WithLayout = <Result>(attempt: (layout: Layout) => Promise<Result>) => Promise<Result>;

/** What a read assumes of a layout. */
export interface Assumptions {
  /** The top-level fields whose mappings shape its searches. Undefined for all. */
  roots(layout: Layout): readonly string[] | undefined;
  reliances(layout: Layout): readonly Reliance[];
  /** It finds the documents that a statement changes. */
  readonly versioned?: boolean | undefined;
}

const mostAttempts = 8;
/** Of larger mappings a statement checks only the fields that it relies on. */
const mostFieldsChecked = 200;
const noUuids: Uuids = new Map();

const restrictions: readonly (readonly [Restriction, RegExp])[] = [
  ['expensive queries', /search\.allow_expensive_queries/],
  ['doc value queries', /Cannot search on field .* since it is not indexed/],
];

/**
 * The indexes that one statement reads of a table. They start as those last seen. A check of their metadata goes alongside
 * the first search, for what changed before the statement, and every answer names its indexes, for what changes during
 * it. Until a result has been used, a change makes reads start again. After that, indexes that join are left out, and any
 * other change is a `TableChanged`.
 */
export class StatementView {
  layout: Layout;
  scope: Scope;
  /** A result has been used. */
  settled = false;
  /** Whether `scope` holds the filters of aliases, or the cluster withholds them. */
  showsAliases = true;
  /** How many searches and points in time have resolved the table's name. */
  resolutions = 0;
  private readonly startedAt: number;
  private isReloaded = false;
  private refreshed: { readonly scope: Scope; readonly done: Promise<void> } | undefined;
  private readonly indexesHit = new Set<string>();
  /** The fields that the results used so far rely on. */
  private readonly searchedBy = new Map<string, IndexedField>();

  constructor(
    private readonly table: IndexTable,
    context: ReadContext,
  ) {
    this.layout = table.watch.layout;
    this.scope = table.watch.scope;
    this.startedAt = context.statement?.startedAt ?? performance.now();
  }

  get indexes(): string[] {
    return [...this.layout.mappings.keys()];
  }

  get isAliased(): boolean {
    return isAliased(this.table.target, this.layout.mappings);
  }

  /** Neither an alias nor a pipeline hides a document. */
  get showsWholeIndexes(): boolean {
    const { members, pipeline } = this.scope;
    const hides = [...members.values()].some(({ aliases }) => aliases);
    return !hides && pipeline.filter === everything && (this.showsAliases || !this.isAliased);
  }

  /** Once for a statement's indexes, so that its searches see every write that was acknowledged before it. */
  refresh(context: ReadContext): Promise<void> {
    const { scope } = this;
    if (this.refreshed?.scope !== scope) this.refreshed = { scope, done: new Searcher(this.table, context).refresh() };
    return this.refreshed.done;
  }

  pin(context: ReadContext, assumptions: Assumptions): WithLayout {
    let latest: { readonly layout: Layout; readonly scope: Scope; readonly confirmed: Promise<void> } | undefined;
    let used: Layout | undefined;
    return async (attempt) => {
      for (let attempts = 0; attempts < mostAttempts; attempts++) {
        const [layout, { scope }] = [used ?? this.layout, this];
        const fresh = assumptions.versioned ? this.refresh(context) : undefined;
        if (latest?.layout !== layout || latest.scope !== scope) {
          latest = { layout, scope, confirmed: this.confirm(context, layout, assumptions, fresh) };
        }
        const { confirmed } = latest;
        const outcome = (async () => {
          if (fresh) await fresh;
          return attempt(layout);
        })();
        await Promise.allSettled([confirmed, outcome.catch((error: unknown) => this.learnFrom(error))]);
        context.signal.throwIfAborted();
        if (layout !== (used ?? this.layout) || scope !== this.scope) continue;

        await confirmed.catch(this.blame);
        this.table.requireFit(layout);
        const result = await outcome.catch(this.blame);
        if (layout !== (used ?? this.layout) || scope !== this.scope) continue;
        if (!used) for (const { field } of assumptions.reliances(layout)) this.searchedBy.set(field.path, field);
        used = layout;
        this.settled = true;
        return result;
      }
      throw new TableChanged(this.table, 'its indexes keep changing');
    };
  }

  /**
   * To be told of an answer that was sought through the table's name, and of the indexes that it `names`. One that does not
   * prove its indexes is checked afterwards. So are the filters of aliases, once two answers have to agree.
   */
  async verify(searcher: Searcher, proves: (index: string, uuid: string) => boolean, names = noUuids): Promise<void> {
    const isProven = this.indexes.every((index) => {
      const uuid = this.scope.members.get(index)?.uuid;
      return uuid !== undefined && proves(index, uuid);
    });
    if (!isProven) await this.reload(searcher, names);
    else if (this.resolutions > 1 && this.showsAliases && this.isAliased)
      await this.check(searcher, [], performance.now());
  }

  /** Goes alongside each further search, since a role can gain a mask at any time. */
  async requireUnmasked(context: ReadContext): Promise<void> {
    const [path] = await this.findMasks(context, [...this.searchedBy.values()], performance.now());
    if (path !== undefined) throw new TableChanged(this.table, `${path} was masked while it was being read`);
  }

  /** Postgres trusts the primary key, so it must get no documents that could share one. */
  requireKey(hits: readonly Hit[]): void {
    const { keyParts } = this.table;
    if (!keyParts.has('_routing') && hits.some(({ _routing }) => _routing !== undefined)) {
      throw new TableChanged(this.table, 'it has documents with custom routing, so _id alone is no longer its key');
    }
    if (keyParts.has('_index') || this.layout.mappings.size === 1) return;
    for (const { _index } of hits) this.indexesHit.add(_index);
    if (this.indexes.filter((index) => this.indexesHit.has(index)).length > 1) {
      throw new TableChanged(this.table, 'it has documents in several indexes, so _id alone is no longer its key');
    }
  }

  /** What the filters of aliases leave of these indexes. */
  shownOf(indexes: readonly string[]): Query {
    const byFilter = new Map<string, { readonly filter: Query; readonly names: string[] }>();
    for (const index of indexes) {
      const aliases = this.scope.members.get(index)?.aliases ?? [{}];
      const filter = anyOf(aliases.map(({ filter = everything }) => filter));
      const group = byFilter.get(JSON.stringify(filter)) ?? { filter, names: [] };
      byFilter.set(JSON.stringify(filter), group);
      group.names.push(index);
    }
    const groups = [...byFilter.values()];
    return anyOf(
      groups.map(({ filter, names }) => allOf([groups.length > 1 ? terms('_index', names) : everything, filter])),
    );
  }

  /** Throws the error, as a `TableChanged` if the next discovery will mend its cause. */
  readonly blame = (error: unknown): never => {
    if (!(error instanceof Refusal)) throw error;
    const hasSettings = this.table.limits.knn.size > 0;
    const isChange = error.code === SqlState.undefinedTable || (hasSettings && /^Result window/.test(error.reason));
    throw isChange ? new TableChanged(this.table, error.reason) : error;
  };

  private async confirm(
    context: ReadContext,
    layout: Layout,
    assumptions: Assumptions,
    fresh: Promise<void> | undefined,
  ): Promise<void> {
    const searcher = new Searcher(this.table, context);
    const reliances = assumptions.reliances(layout);
    const { audits } = this.table.watch;
    const { revision } = audits;
    const checked = this.isReloaded ? undefined : this.check(searcher, assumptions.roots(layout), this.startedAt);
    const work = [
      checked,
      (async () => {
        if (fresh) await fresh;
        await this.audit(context, layout, reliances, checked);
      })(),
      this.findMasks(
        context,
        reliances.map(({ field }) => field),
        this.startedAt,
      ),
    ];
    await Promise.allSettled(work);
    await Promise.all(work);
    if (audits.revision !== revision && layout === this.layout) await this.audit(context, layout, reliances);
    if (assumptions.versioned && !this.scope.pipeline.filter) {
      const message = `Cannot tell whether a search pipeline alters the documents of ${this.table.target}`;
      throw new SqlError(SqlState.insufficientPrivilege, message, { hint: 'Allow indices:admin/get on the index.' });
    }
  }

  /** `checked` brings the versions of the mappings, for which the result is recorded. */
  private async audit(
    context: ReadContext,
    layout: Layout,
    reliances: readonly Reliance[],
    checked?: Promise<void>,
  ): Promise<void> {
    const { watch } = this.table;
    const suspects = watch.suspects(reliances, layout);
    if (suspects.length === 0) return;
    const audit = async (withScripts: boolean): Promise<Suspect[]> => {
      const { search, guilty } = auditOf(suspects, withScripts);
      return guilty((await new TableSearcher(this.table, context).search(search, 'Audit')).aggregations);
    };
    const [{ scope }, sentAt] = [this, performance.now()];
    const guilty = await audit(true).catch((error: unknown) => {
      if (isRejection(error)) return audit(false);
      throw error;
    });
    await checked;
    if (scope !== this.scope) return;
    watch.record(layout, suspects, guilty, sentAt);
    this.layout = this.layout.withGaps(guilty.map(({ field }) => field.name));
  }

  private async findMasks(context: ReadContext, fields: readonly IndexedField[], since: number): Promise<string[]> {
    const { cluster, masks, watch } = this.table;
    if (fields.length === 0 || !(await hasSecurityPlugin(cluster, context.signal))) return [];
    const paths = await masks.find(new Searcher(this.table, context), fields, this.indexes, since);
    if (paths.length > 0) [watch.layout, this.layout] = [watch.layout.withMasked(paths), this.layout.withMasked(paths)];
    return paths;
  }

  private async check(searcher: Searcher, needed: readonly string[] | undefined, since: number): Promise<void> {
    const roots = this.layout.size > mostFieldsChecked ? needed : undefined;
    const found = await this.table.watch.check(searcher, roots, since);
    this.showsAliases = found.showsAliases;
    if (!this.agreesWith(found, roots)) await this.reload(searcher, noUuids);
  }

  private agreesWith(found: Description, roots: readonly string[] | undefined): boolean {
    const { layout, scope } = this;
    const isAsAssumed = (index: string): boolean => {
      const [member, assumed = { uuid: undefined }] = [found.members.get(index), scope.members.get(index)];
      return member !== undefined && isSame({ ...member, uuid: member.uuid ?? assumed.uuid }, assumed);
    };
    const { ignoresMalformed = layout.evidence.ignoresMalformed } = found;
    const isMappedAlike = (index: string): boolean =>
      digestOf(found.mappings.get(index), roots) === digestOf(layout.mappings.get(index), roots);
    return (
      (this.settled || (found.members.size === layout.mappings.size && isSame(found.pipeline, scope.pipeline))) &&
      ignoresMalformed === layout.evidence.ignoresMalformed &&
      this.indexes.every((index) => isAsAssumed(index) && isMappedAlike(index))
    );
  }

  private async reload(searcher: Searcher, witnessed: Uuids): Promise<void> {
    const { watch } = this.table;
    this.showsAliases = (await watch.reload(searcher, witnessed)).showsAliases;
    this.isReloaded = true;
    const { layout, scope } = watch;
    // The answer came from an index that has left again.
    const isStray = [...witnessed].some(([index, uuid]) => scope.members.get(index)?.uuid !== uuid);
    if (!this.settled) {
      if (layout.mappings !== this.layout.mappings) this.layout = layout;
      this.scope = isStray ? { ...scope } : scope;
      return;
    }
    const changed = this.indexes.find((index) => !isSame(scope.members.get(index), this.scope.members.get(index)));
    if (changed !== undefined || isStray) {
      const how = `${changed ?? 'an index'} left it, was made again or got another filter while it was being read`;
      throw new TableChanged(this.table, how);
    }
    const mappings = new Map([...layout.mappings].filter(([index]) => this.layout.mappings.has(index)));
    const { ignoresMalformed } = layout.evidence;
    if (isSame([...mappings], [...this.layout.mappings]) && ignoresMalformed === this.layout.evidence.ignoresMalformed)
      return;
    this.layout = new Layout(layout.target, mappings, { ...this.layout.evidence, ignoresMalformed }).after(this.layout);
  }

  /** A kind of query that the cluster refuses is left to Postgres from now on. */
  private learnFrom(error: unknown): void {
    const [restriction] =
      restrictions.find(([, reason]) => error instanceof Refusal && reason.test(error.reason)) ?? [];
    if (!restriction) return;
    const { watch } = this.table;
    watch.layout = watch.layout.withRestriction(restriction);
    this.layout = this.layout.withRestriction(restriction);
  }
}
