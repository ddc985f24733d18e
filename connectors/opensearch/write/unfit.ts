import { SqlState } from '../../../catalog/errors.js';

/** Why a value cannot be written, thrown where the table and column are not known. */
export class Unfit extends Error {
  constructor(
    reason: string,
    readonly hint: string,
    readonly code: string = SqlState.dataException,
  ) {
    super(reason);
  }
}
