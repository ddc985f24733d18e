import type { CalledFunction, TableFunction } from '../../catalog/functions.js';
import { cacheFunctions } from '../cache/index.js';
import type { FedTable } from '../engine/messages.js';
import { builtins } from '../postgres/builtins.js';
import { reportNames } from '../postgres/reports.js';
import { searchByDsl, searchForWords } from '../search/full-text.js';
import { hybridSearch } from '../search/hybrid.js';
import { listMisfits } from './misfits.js';

/** Postgres asks for a function by its place in these lists. */
export const calledFunctions: readonly CalledFunction[] = cacheFunctions;
export const tableFunctions: readonly TableFunction[] = [searchForWords, searchByDsl, hybridSearch, listMisfits];

/** Devices go to the reports first, then to the table functions, and then to the stores' tables. */
export const firstFunctionDevice = reportNames.length;
export const firstStoreDevice = firstFunctionDevice + tableFunctions.length;

export function functionFeeds(): FedTable[] {
  const { feeds } = builtins();
  const devices = tableFunctions.map((_, place) => firstFunctionDevice + place);
  return devices.map((device) => ({ device, oid: feeds[device] as number, estimatedRows: 100 }));
}
