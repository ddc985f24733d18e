import { TableChanged } from '../../../catalog/errors.js';
import { ownContext, type ReadContext } from '../../../catalog/read.js';
import type { Layout } from '../mapping/layout.js';
import { type Mappings, type Property, typeOf } from '../mapping/mapping.js';
import { type ModelData, TableModel } from '../mapping/table-model.js';
import type { Cluster } from '../transport/cluster.js';
import { Requester } from '../transport/requester.js';
import { MaskDetector } from './masks.js';
import type { TableWatch } from './table-watch.js';

/** A table of the cluster as one discovery described it, with the watch that follows its indexes from then on. */
export class IndexTable extends TableModel {
  /** The name that requests use. */
  readonly target: string;
  /** The layout that the columns were made from. */
  readonly discovered: Layout;
  /** Which of `_index` and `_routing` belong to the primary key. */
  readonly keyParts: ReadonlySet<string>;
  readonly masks = new MaskDetector();
  private readonly fitting = new WeakSet<Mappings>();

  constructor(
    readonly cluster: Cluster,
    readonly watch: TableWatch,
    model: ModelData,
  ) {
    super(model, watch.widenings);
    this.target = watch.layout.target;
    this.discovered = watch.layout;
    this.fitting.add(watch.layout.mappings);
    const hasColumn = (part: string): boolean =>
      this.columns.some(({ name, path }) => name === part || path.join() === part);
    this.keyParts = new Set(['_index', '_routing'].filter(hasColumn));
  }

  /** Without a context, the requests belong to no statement. */
  requester(context: ReadContext = ownContext(this.cluster.lifetime.signal)): Requester {
    return new Requester(this.cluster, this.target, context);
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
        each.properties(each.fieldPath(path)).map(valueTypeOf),
      );
      const isGone = now.length === 0 && layout.mappings.size > 0;
      if (before.length > 0 && (isGone || now.some((type) => !before.includes(type)))) {
        throw new TableChanged(this, `the column "${name}" is mapped in another way`);
      }
    }
    this.fitting.add(layout.mappings);
  }
}

/** A text that is the same for properties that give the same column. */
function valueTypeOf(property: Property): string {
  return typeOf(property).replace(/^keyword$/, 'text') + (property.dimension ?? '');
}
