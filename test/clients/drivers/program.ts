import type { Catalog, Driver, Rows } from './contract.js';

/**
 * Runs a driver's program, which takes the name of a method of Driver or Catalog and then its arguments, and prints a
 * row a line with tabs between the values. It binds a parameter that is all digits as an integer.
 */
export type Program = (...args: string[]) => Promise<string>;

export function method(program: Program, name: string): (...args: (string | number)[]) => Promise<Rows> {
  return async (...args) => {
    const lines = (await program(name, ...args.map(String))).split('\n').slice(0, -1);
    return lines.map((line) => line.split('\t'));
  };
}

export function driverOf(program: Program): Driver {
  return { query: method(program, 'query'), stream: method(program, 'stream'), recover: method(program, 'recover') };
}

export function catalogOf(program: Program): Catalog {
  return {
    tables: method(program, 'tables'),
    columns: method(program, 'columns'),
    primaryKey: method(program, 'primaryKey'),
    references: method(program, 'references'),
  };
}

/** JDBC and ODBC write parameters as question marks. */
export function withQuestionMarks(args: readonly string[]): string[] {
  return args.map((arg) => arg.replace(/\$\d/g, '?'));
}
