import { SqlState } from '../../../catalog/errors.js';

/** Why DynamoDB cannot hold a change. Whoever knows the table and the column makes an error of it. */
export class Unfit extends Error {
  column: string | undefined;

  constructor(
    problem: string,
    readonly hint: string,
    readonly code: string = SqlState.dataException,
  ) {
    super(problem);
  }
}

export function forColumn<T>(name: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    if (error instanceof Unfit) error.column ??= name;
    throw error;
  }
}
