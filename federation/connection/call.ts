import { serialize } from 'pg-protocol';
import { bindMessage, type Parameters } from '../engine/wire.js';

/** How the extended protocol asked for a statement. */
export interface Call extends Parameters {
  readonly types: readonly number[];
  /** The worker's name for the portal, if it may be resumed, and how many rows to stop after, or 0. */
  readonly portal: string;
  readonly maxRows: number;
}

export const plainCall: Call = {
  types: [],
  parameterFormats: [],
  parameters: [],
  resultFormats: [],
  portal: '',
  maxRows: 0,
};

export function callMessages(sql: string, { types, portal, maxRows, ...parameters }: Call, describe = false): Buffer {
  return Buffer.concat([
    serialize.parse({ text: sql, types: [...types] }),
    bindMessage(portal, parameters),
    ...(describe ? [serialize.describe({ type: 'P', name: portal })] : []),
    serialize.execute({ portal, rows: maxRows }),
    serialize.sync(),
  ]);
}

/** Text that pgspan could not parse goes through Parse, which takes a single statement only. */
export function simpleMessages(sql: string, parsed: boolean): Buffer {
  return parsed ? serialize.query(sql) : callMessages(sql, plainCall, true);
}
