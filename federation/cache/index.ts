import type { CalledFunction } from '../../catalog/functions.js';
import { embed } from './embed.js';
import { cacheGet, cacheInvalidate, cachePut } from './entries.js';
import { cacheStatistics } from './statistics.js';

export const cacheFunctions: readonly CalledFunction[] = [embed, cacheGet, cachePut, cacheInvalidate, cacheStatistics];
