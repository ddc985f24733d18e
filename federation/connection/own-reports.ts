import type { User } from '../../catalog/access.js';
import { SqlError, SqlState } from '../../catalog/errors.js';
import type { Row } from '../../catalog/table.js';
import type { FeedChunk } from '../engine/messages.js';
import { rowEncoder } from '../fetch/copy-text.js';
import { statusRows } from '../materialized/status.js';
import { type ReportName, reports } from '../postgres/reports.js';
import type { Shared } from './shared.js';

async function rowsOf(report: ReportName, { name, role }: User, { activity, catalog, views }: Shared): Promise<Row[]> {
  switch (report) {
    case 'activity':
      return activity.connectionRows(name);
    case 'statements':
      return activity.statementRows(name);
    case 'materialized_views':
      return statusRows(role, catalog.current, views);
    case 'refresh': {
      if (role.mayRefresh) return [[await catalog.refresh()]];
      const hint = `A refresh reads every store. Allow it with "refresh: true" under roles.${role.name}.`;
      throw new SqlError(SqlState.insufficientPrivilege, 'permission denied for function refresh', { hint });
    }
  }
}

/** The whole feed of one of pgspan's own relations, as this user may see it. */
export async function reportFeed(report: ReportName, user: User, shared: Shared): Promise<FeedChunk> {
  const columns = Object.keys(reports[report]);
  return { bytes: rowEncoder(columns, columns)(await rowsOf(report, user, shared)), next: 'end' };
}
