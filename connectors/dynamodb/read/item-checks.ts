import { SqlError, SqlState, TableChanged } from '../../../catalog/errors.js';
import type { ScanRequest } from '../../../catalog/read.js';
import { describeKey } from '../model/decode.js';
import { type PatternGroup, unforeseenGroups } from '../model/entity.js';
import { KeyValues, mayMergeKeys } from '../model/key-values.js';
import { violates } from '../model/layout.js';
import { type Matcher, matcherFor, recheckedColumns } from '../model/matcher.js';
import type { KeyedItem } from '../model/spelled-key.js';
import type { TableModel } from '../model/table.js';
import { isWhole } from '../plan/route.js';

/**
 * Looks out, among the items that are read, for one that a read by key would pass over. Such an item is a misfit: it fails
 * the read that meets it, and the next read has the table discovered again, with the item in view.
 */
export class ItemChecks {
  #hasMetMisfit = false;

  constructor(private readonly model: TableModel) {}

  requireValidModel(): void {
    if (this.#hasMetMisfit) throw new TableChanged(this.model, 'it has an item that reads by key would pass over');
  }

  /** For the items of one read, which come with these attributes. */
  matcherFor(
    { columns, filter, marksMisfits }: Pick<ScanRequest, 'columns' | 'filter' | 'marksMisfits'>,
    attributes: ReadonlySet<string> | undefined,
  ): Matcher {
    const { model } = this;
    const { entity, evidence, layout } = model;
    this.requireValidModel();

    const matches = matcherFor(model, filter, marksMisfits);
    const indexes = layout.secondary.filter((index) => index.ready && isWhole(index));
    const keys = [...model.spelledKeys.values()].filter(
      ({ isEnumerable, column }) => isEnumerable && [...columns, ...recheckedColumns(filter)].includes(column.name),
    );
    const values = mayMergeKeys(model) ? new KeyValues(model) : undefined;
    if (!values && indexes.length + keys.length === 0) return matches;
    const isFetched = ({ keys }: PatternGroup): boolean => keys.every(({ key }) => attributes?.has(key.name) ?? true);

    return (item) => {
      const parts = matches(item);
      if (!parts) return undefined;
      const member = { item, parts };
      const twins = values?.add(member);
      if (twins) {
        for (const twin of twins) evidence.keep(twin);
        throw new TableChanged(model, 'two items spell one value of its primary key differently');
      }
      const groups = entity && parts.unmatched && unforeseenGroups(entity, parts).filter(isFetched);
      for (const index of indexes) {
        if (!violates(item, index) && !groups?.some((group) => group.index === index.name)) continue;
        throw this.#misfit(member, `it lacks fitting keys for the index "${index.name}"`, 'give the item those keys');
      }
      for (const key of keys) {
        if (key.foresees(member)) continue;
        const problem = `it spells "${key.column.name}" in a way that lookups do not ask for`;
        throw this.#misfit(member, problem, 'spell it as the other items do, or leave the column as text');
      }
      return parts;
    };
  }

  #misfit({ item }: KeyedItem, problem: string, remedy: string): SqlError {
    const { schema, name: table, evidence } = this.model;
    evidence.keep(item);
    this.#hasMetMisfit = true;
    const message = `${schema}.${table}, record ${describeKey(this.model, item)}: ${problem}, so reads by key have passed it over`;
    const hint = `Run the statement again: every read finds the item from now on, until pgspan restarts. To settle it for good, ${remedy}.`;
    return new SqlError(SqlState.dataException, message, { hint, schema, table });
  }
}
