import { SqlError, SqlState } from '../../catalog/errors.js';
import type { Caller } from '../../catalog/functions.js';
import { matchesPattern } from '../../catalog/naming.js';
import type { SemanticCache } from '../../catalog/services.js';

export function mayUse({ role }: Caller, name: string): boolean {
  return role.caches.some((pattern) => matchesPattern(pattern, name));
}

export function grantedCache(caller: Caller, name: string): SemanticCache {
  const cache = caller.services.caches?.get(name);
  if (!cache) {
    throw new SqlError(SqlState.undefinedObject, `cache "${name}" does not exist`, {
      hint: 'Caches are listed under "caches" in pgspan.yaml. The view pgspan.caches shows those that you may use.',
    });
  }
  if (!mayUse(caller, name)) {
    throw new SqlError(SqlState.insufficientPrivilege, `permission denied for cache ${name}`, {
      hint: `List it under "caches" of the role ${caller.role.name}.`,
    });
  }
  return cache;
}
