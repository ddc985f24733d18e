import type { Field, Predicate } from '../../../catalog/predicate.js';
import type { TableModel } from '../mapping/table-model.js';

/** Postgres's own guesses of selectivity, for what a sample says nothing about. */
const rangeShare = 1 / 3;
const unknownShare = 0.1;

/** The share of the documents that one value of these fields picks. */
export function shareOfKey(fields: readonly Pick<Field, 'column'>[], { statistics }: TableModel): number {
  const combinations = fields.reduce((product, { column }) => product * (statistics.distinct.get(column) ?? 1), 1);
  return 1 / Math.max(1, Math.min(combinations, statistics.documents));
}

/** The share of the documents that satisfy all the predicates. */
export function shareOfAll(predicates: readonly Predicate[], table: TableModel): number {
  return predicates.reduce((share, predicate) => share * shareOf(predicate, table), 1);
}

/** False for a condition whose form lets nearly every document pass, such as `<>`, `IS NOT NULL` or `LIKE '%'`. */
export function isSelective(predicate: Predicate): boolean {
  switch (predicate.kind) {
    case 'and':
      return predicate.operands.some(isSelective);
    case 'or': {
      const bounds = predicate.operands.filter((operand) => operand.kind === 'compare');
      const isOpenBothWays = bounds.some((one) =>
        bounds.some((other) => one.field.column === other.field.column && one.operator[0] !== other.operator[0]),
      );
      return !isOpenBothWays && predicate.operands.every(isSelective);
    }
    case 'in':
    case 'null':
      return !predicate.negated;
    case 'like':
      return !predicate.negated && /[^%_]|^_*$/.test(predicate.pattern);
    case 'compare':
      return predicate.value !== '' || predicate.operator.startsWith('<');
    case 'overlaps':
      return true;
    case 'opaque':
      return false;
  }
}

function shareOf(predicate: Predicate, table: TableModel): number {
  const orOpposite = (share: number): number => ('negated' in predicate && predicate.negated ? 1 - share : share);
  switch (predicate.kind) {
    case 'and':
      return shareOfAll(predicate.operands, table);
    case 'or':
      return 1 - predicate.operands.reduce((rest, operand) => rest * (1 - shareOf(operand, table)), 1);
    case 'in':
    case 'overlaps': {
      const share = predicate.field.path.length > 0 ? unknownShare : shareOfKey([predicate.field], table);
      return orOpposite(Math.min(1, predicate.values.length * share));
    }
    case 'compare':
    case 'opaque':
      return rangeShare;
    case 'null':
    case 'like':
      return orOpposite(unknownShare);
  }
}
