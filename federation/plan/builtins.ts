/** The template's functions, operators and feeds, by the object ids that a plan names them with. */

export interface BuiltinFunction {
  readonly name: string;
  /** NULL in gives NULL out. */
  readonly strict: boolean;
  readonly immutable: boolean;
  /** Gives the same result whenever, and on whichever worker, it is called for one statement. */
  readonly repeatable: boolean;
}

export interface BuiltinOperator {
  readonly symbol: string;
  readonly functionId: number;
  readonly hashable: boolean;
  /** The operator that gives the same result with its operands swapped, or 0. */
  readonly commutator: number;
}

export interface Builtins {
  readonly functions: Readonly<Record<number, BuiltinFunction>>;
  readonly operators: Readonly<Record<number, BuiltinOperator>>;
  /** By device. */
  readonly feeds: Readonly<Record<number, number>>;
}

export const builtinsQuery = `
  SELECT json_build_object(
    'functions', (
      SELECT json_object_agg(oid, json_build_object(
        'name', proname,
        'strict', proisstrict,
        'immutable', provolatile = 'i',
        'repeatable', provolatile = 'i' OR provolatile = 's' AND proname !~ '^(pg_|txid_|statement_timestamp$)|_to_xml|send$'))
      FROM pg_proc),
    'operators', (
      SELECT json_object_agg(oid, json_build_object(
        'symbol', oprname, 'functionId', oprcode::oid::int, 'hashable', oprcanhash, 'commutator', oprcom::int))
      FROM pg_operator),
    'feeds', (
      SELECT json_object_agg(substring(relname FROM '[0-9]+$'), oid::int) FROM pg_class WHERE relkind = 'f'))::text AS builtins`;
