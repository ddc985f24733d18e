import type { TableFunction } from '../../catalog/functions.js';
import { searchByDsl, searchForWords } from './full-text.js';
import { hybridSearch } from './hybrid.js';

export const searchFunctions: readonly TableFunction[] = [searchForWords, searchByDsl, hybridSearch];
