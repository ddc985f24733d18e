import type { ScalarType } from '../../../catalog/table.js';
import { raw } from '../raw/nodes.js';
import { arrayTypeIds, typeIds } from '../raw/oids.js';

/** The types of expressions. */

/** A type whose values pgspan reads and compares. */
export interface ValueType {
  readonly type: ScalarType;
  readonly array: boolean;
  /** For a join key: NULL matches NULL, which no lookup can ask for. */
  readonly matchesNull?: boolean;
}

/** Each of `types` is one object, so it can be recognised with `===`. */
export interface SqlType {
  readonly [raw]: number;
  /** Undefined for a type whose values pgspan never compares. */
  readonly value: ValueType | undefined;
}

type TypeName = keyof typeof typeIds;

function sqlType(id: number, name: string, array: boolean): SqlType {
  const type = (name === 'varchar' ? 'text' : name) as ScalarType;
  return { [raw]: id, value: name in arrayTypeIds ? { type, array } : undefined };
}

export const types = Object.fromEntries(
  Object.entries(typeIds).map(([name, id]) => [name, sqlType(id, name, false)]),
) as Readonly<Record<TypeName, SqlType>>;

/** That of the few expressions whose node does not name their type. Nothing can be built from it. */
export const unknownType: SqlType = { [raw]: Number.NaN, value: undefined };

const arrayTypes = Object.entries(arrayTypeIds).map(([name, id]) => sqlType(id, name, true));
const byId = new Map([...Object.values(types), ...arrayTypes, unknownType].map((type) => [type[raw], type]));

/** The type that the protocol, or a plan, names with this number. */
export function typeWithId(id: number): SqlType {
  return byId.get(id) ?? { [raw]: id, value: undefined };
}

export function isInteger(type: ScalarType): boolean {
  return type === 'smallint' || type === 'integer' || type === 'bigint';
}

/** Whether values of the two types have the same spelling when Postgres holds them equal. */
export function spelledAlike(left: ScalarType, right: ScalarType): boolean {
  const family = (type: ScalarType): ScalarType => {
    if (isInteger(type)) return 'numeric';
    return type === 'real' ? 'double precision' : type;
  };
  return family(left) === family(right);
}
