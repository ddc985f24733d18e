import type { PlacedColumn } from '../../catalog/columns.js';
import { SqlError, SqlState, TableChanged } from '../../catalog/errors.js';
import type { Field, Predicate } from '../../catalog/predicate.js';
import type { ReadContext } from '../../catalog/read.js';
import { fieldsOf } from '../../catalog/values/evaluate.js';
import { fieldPath } from './decode/column-reader.js';
import type { Layout } from './layout.js';
import type { LayoutWatch } from './layout-watch.js';
import { type Property, typeOf } from './mapping.js';
import { operandFor } from './pushdown/allow-list.js';
import { StatementView, type WithLayout } from './read/statement-view.js';
import { MaskDetector } from './security/masks.js';
import type { Cluster } from './transport/cluster.js';
import type { TimeUsage } from './write/time-usage.js';

/** The strictest settings among a table's indexes. */
export interface Limits {
  readonly resultWindow: number;
  readonly termsCount: number;
  readonly slices: number;
  /** Of all the indexes together. */
  readonly shards: number;
  /** By the name of the index, where its settings could be read. */
  readonly knn: ReadonlyMap<string, KnnSettings>;
}

export interface KnnSettings {
  readonly enabled: boolean;
  /** For a field whose mapping names none. */
  readonly engine: string;
  readonly space: string | undefined;
}

export interface Statistics {
  readonly documents: number;
  /** Estimates of how many different values a column holds. */
  readonly distinct: ReadonlyMap<string, number>;
  /** The mean size of each top-level member of `_source` in the sample. */
  readonly fieldBytes?: ReadonlyMap<string, number>;
  /** By the name of the column. */
  readonly times?: ReadonlyMap<string, TimeUsage>;
}

/** All that discovery learned about an index, alias, data stream or pattern. */
export class IndexTable {
  /** What requests name. */
  readonly target: string;
  /** Which of `_index` and `_routing` belong to the primary key. */
  readonly keyParts: ReadonlySet<string>;
  readonly masks = new MaskDetector();
  private readonly byName: ReadonlyMap<string, PlacedColumn>;
  /** What the columns were made from. */
  private readonly discovered: Layout;
  private readonly fitting = new WeakSet<Layout['mappings']>();
  private readonly views = new WeakMap<object, StatementView>();

  constructor(
    readonly cluster: Cluster,
    readonly schema: string,
    readonly name: string,
    readonly columns: readonly PlacedColumn[],
    readonly watch: LayoutWatch,
    readonly limits: Limits,
    readonly statistics: Statistics,
  ) {
    this.target = watch.layout.target;
    this.discovered = watch.layout;
    this.fitting.add(watch.layout.mappings);
    this.keyParts = new Set(
      ['_index', '_routing'].filter((part) => columns.some(({ name, path }) => name === part || path.join() === part)),
    );
    this.byName = new Map(columns.map((column) => [column.name, column]));
  }

  viewFor(context: ReadContext): StatementView {
    const statement = context.statement ?? context;
    const view = this.views.get(statement) ?? new StatementView(this, context);
    this.views.set(statement, view);
    return view;
  }

  /** For a read that searches by the request's filter, and looks up, sorts or aggregates by `others`. */
  pin(
    context: ReadContext,
    { filter, versioned }: { readonly filter: readonly Predicate[]; readonly versioned?: boolean },
    others: readonly (Field | { column: string })[],
  ): WithLayout {
    const used = [...filter.flatMap(fieldsOf), ...others].map((field) => ({
      field,
      column: this.column(field.column),
    }));
    return this.viewFor(context).pin(context, {
      versioned,
      roots: (layout) => {
        const paths = used.flatMap(({ column }) => fieldPath(layout, column.path) || []);
        return [...new Set(paths.map((path) => path.replace(/\..*/s, '')))].sort();
      },
      reliances: (layout) =>
        used.flatMap(({ field, column }) => {
          const operand = operandFor(column, { path: [], type: column.type, ...field }, layout);
          return typeof operand === 'string' ? [] : [{ field: operand.field, array: column.array }];
        }),
    });
  }

  /** Throws unless the columns still suit the mappings. A field loses or changes its type only with a change of index. */
  requireFit(layout: Layout): void {
    if (this.fitting.has(layout.mappings)) return;
    if (this.discovered.mappings.has(this.target) && !layout.mappings.has(this.target)) {
      throw new TableChanged(this, 'it is no longer an index');
    }
    for (const [index, { _source }] of layout.mappings) {
      if (_source?.enabled === false) throw new TableChanged(this, `${index} keeps no _source`);
    }
    for (const { name, path } of this.columns) {
      const [before = [], now = []] = [this.discovered, layout].map((each) =>
        each.properties(fieldPath(each, path)).map(valueTypeOf),
      );
      const isGone = now.length === 0 && layout.mappings.size > 0;
      if (before.length > 0 && (isGone || now.some((type) => !before.includes(type)))) {
        throw new TableChanged(this, `the column "${name}" is mapped in another way`);
      }
    }
    this.fitting.add(layout.mappings);
  }

  column(name: string): PlacedColumn {
    const column = this.byName.get(name);
    if (!column) throw new SqlError(SqlState.undefinedColumn, `${this.schema}.${this.name} has no column "${name}"`);
    return column;
  }
}

/** The same for mappings that give the same column. */
function valueTypeOf(property: Property): string {
  return typeOf(property).replace(/^keyword$/, 'text') + (property.dimension ?? '');
}
