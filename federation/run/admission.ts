import type { Option } from '../plan/options.js';
import type { Run } from './run.js';

/** The cost of a request that returns no records. */
export const noRecords = { records: 0, readUnits: 0 } as const;

/** Refuses a read that the role may not make, or that is known to exceed the budget. `mayStop`: it may not be read to its end. */
export async function admit(option: Option, mayStop: boolean, run: Run): Promise<void> {
  const { budget } = run;
  const { source } = option.reference.table;
  const { access } = option;
  const objection = async (): Promise<Error | undefined> => {
    // A preview reads no more than it shows.
    if (
      option.kind === 'lookup' ||
      (option.kind === 'beginning' && option.certain && option.request.filter.length === 0)
    )
      return undefined;
    if (option.kind === 'beginning' || mayStop) return access.scans ? budget.scanObjection(source.table) : undefined;
    if (option.kind !== 'all' || !source.countRows || !budget.mayExceed(access))
      return budget.objection(source.table, access);
    const records = await source.countRows(option.request.filter, run.context(noRecords));
    return budget.objection(source.table, { ...access, records }, true);
  };
  const error = await objection();
  if (error) throw error;
}
