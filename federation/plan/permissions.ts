/** How a plan lists what it does with each relation. */

/** Bits of `requiredPerms`. */
export const insertPermission = 1;
const updatePermission = 4;
const deletePermission = 8;
export const writePermissions = insertPermission | updatePermission | deletePermission;

/** Sets of columns count from here, so that system columns, which are negative, fit. */
export const wholeRowMember = 7;
