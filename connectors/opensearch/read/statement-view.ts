import { SqlState, TableChanged } from '../../../catalog/errors.js';
import type { ReadContext } from '../../../catalog/read.js';
import { allOf, anyOf, everything, type Query, terms } from '../dsl/query.js';
import type { Hit } from '../dsl/response.js';
import { type IndexedField, Layout } from '../mapping/layout.js';
import { digestOf } from '../mapping/mapping.js';
import { Refusal } from '../transport/failure.js';
import type { Requester } from '../transport/requester.js';
import type { IndexTable } from '../watch/index-table.js';
import { isAliased, isSame, isSameMember } from '../watch/metadata.js';
import type { Scope, TableState, Uuids } from '../watch/table-watch.js';

/** Of larger mappings a statement checks only the fields that it relies on. */
const mostFieldsChecked = 200;
const noUuids: Uuids = new Map();

const views = new WeakMap<object, Map<IndexTable, StatementView>>();

/** The view that all reads of the context's statement share. */
export function viewOf(table: IndexTable, context: ReadContext): StatementView {
  const statement = context.statement ?? context;
  const ofStatement = views.get(statement) ?? new Map<IndexTable, StatementView>();
  const view = ofStatement.get(table) ?? new StatementView(table, context.statement?.startedAt ?? performance.now());
  views.set(statement, ofStatement.set(table, view));
  return view;
}

/**
 * The indexes that one statement reads of a table. They start as those last seen. A check of their metadata goes alongside
 * the first search, for what changed before the statement, and every answer names its indexes, for what changes during
 * it. Until a result has been used, a change makes reads start again. After that, indexes that join are left out, and any
 * other change is a `TableChanged`.
 */
export class StatementView {
  layout: Layout;
  scope: Scope;
  /** Set once a result has been used, after which reads can no longer start again. */
  settled = false;
  /** Whether `scope` holds the filters of aliases, or the cluster withholds them. */
  showsAliases = true;
  /** How many searches and points in time have resolved the table's name. */
  resolutions = 0;
  private isReloaded = false;
  private refreshed: { readonly scope: Scope; readonly done: Promise<void> } | undefined;
  private readonly indexesHit = new Set<string>();
  /** The fields that the results used so far rely on. */
  private readonly searchedBy = new Map<string, IndexedField>();

  constructor(
    private readonly table: IndexTable,
    private readonly startedAt: number,
  ) {
    this.layout = table.watch.layout;
    this.scope = table.watch.scope;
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

  /** Refreshes the indexes, once a statement, so that its searches see every write that was acknowledged before it. */
  refresh(context: ReadContext): Promise<void> {
    const { scope } = this;
    if (this.refreshed?.scope !== scope) this.refreshed = { scope, done: this.table.requester(context).refresh() };
    return this.refreshed.done;
  }

  /** Checks, alongside a read's first search, what may have changed before the statement began. */
  async checkMetadata(context: ReadContext, roots: readonly string[] | undefined): Promise<void> {
    if (!this.isReloaded) await this.check(this.table.requester(context), roots, this.startedAt);
  }

  /** Takes note that a result is used which relies on these fields. */
  settle(fields: readonly IndexedField[]): void {
    for (const field of fields) this.searchedBy.set(field.path, field);
    this.settled = true;
  }

  /**
   * Checks that an answer which was sought through the table's name came from the statement's indexes. If it does not
   * prove that, the metadata is read again. So are the filters of aliases, once two answers have to agree.
   */
  async verify(
    requester: Requester,
    proves: (index: string, uuid: string) => boolean,
    witnessed = noUuids,
  ): Promise<void> {
    const isProven = this.indexes.every((index) => {
      const uuid = this.scope.members.get(index)?.uuid;
      return uuid !== undefined && proves(index, uuid);
    });
    if (!isProven) await this.reload(requester, witnessed);
    else if (this.resolutions > 1 && this.showsAliases && this.isAliased)
      await this.check(requester, [], performance.now());
  }

  /** Throws if a field that earlier results rely on is masked now, since a role can gain a mask at any time. */
  async requireUnmasked(context: ReadContext): Promise<void> {
    const [path] = await this.findMasks(context, [...this.searchedBy.values()], performance.now());
    if (path !== undefined) throw new TableChanged(this.table, `${path} was masked while it was being read`);
  }

  /** Throws for documents that could share a primary key, which Postgres trusts to be unique. */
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
    throw error instanceof Refusal && this.showsChange(error) ? new TableChanged(this.table, error.reason) : error;
  };

  /** Whether a refusal says that an index is gone, or has a smaller result window than discovery read from its settings. */
  showsChange({ code, reason }: Refusal): boolean {
    const hasSettings = this.table.limits.knn.size > 0;
    return code === SqlState.undefinedTable || (hasSettings && /^Result window/.test(reason));
  }

  /** Marks those of the fields that the security plugin masks in the layout, and gives their paths. */
  async findMasks(context: ReadContext, fields: readonly IndexedField[], since = this.startedAt): Promise<string[]> {
    const { cluster, masks, watch } = this.table;
    if (fields.length === 0 || !(await cluster.hasSecurityPlugin(context.signal))) return [];
    const paths = await masks.find(this.table.requester(context), fields, this.indexes, since);
    [watch.layout, this.layout] = [watch.layout.with('masked', paths), this.layout.with('masked', paths)];
    return paths;
  }

  private async check(requester: Requester, needed: readonly string[] | undefined, since: number): Promise<void> {
    const roots = this.layout.size > mostFieldsChecked ? needed : undefined;
    const found = await this.table.watch.check(requester, roots, since);
    this.showsAliases = found.showsAliases;
    if (!this.agreesWith(found, roots)) await this.reload(requester, noUuids);
  }

  private agreesWith(found: TableState, roots: readonly string[] | undefined): boolean {
    const { layout, scope } = this;
    const isAsAssumed = (index: string): boolean => {
      const [member, assumed = { uuid: undefined }] = [found.members.get(index), scope.members.get(index)];
      return member !== undefined && isSameMember({ ...member, uuid: member.uuid ?? assumed.uuid }, assumed);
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

  private async reload(requester: Requester, witnessed: Uuids): Promise<void> {
    const { watch } = this.table;
    this.showsAliases = (await watch.reload(requester, witnessed)).showsAliases;
    this.isReloaded = true;
    const { layout, scope } = watch;
    // The answer came from an index that has left again.
    const isStray = [...witnessed].some(([index, uuid]) => scope.members.get(index)?.uuid !== uuid);
    if (!this.settled) {
      if (layout.mappings !== this.layout.mappings) this.layout = layout;
      this.scope = isStray ? { ...scope } : scope;
      return;
    }
    const changed = this.indexes.find(
      (index) => !isSameMember(scope.members.get(index), this.scope.members.get(index)),
    );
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
}
