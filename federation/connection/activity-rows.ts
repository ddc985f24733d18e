import { owner, type User } from '../../catalog/access.js';
import { type Activity, type SessionHandle, waitEventTypes } from '../activity.js';
import { dollarsFor } from '../fetch/tally.js';
import type { ReportRow } from '../postgres/reports.js';

/** The rows of pg_stat_activity, pgspan.activity and pgspan.statements, as one user may see them. */

/** Whether the user may see what a connection does, and stop it. The owner has a superuser's place in this. */
export function maySupervise({ name }: User, { identity }: SessionHandle): boolean {
  return name === identity.user.name || name === owner.name;
}

function timestamp(milliseconds: number | undefined): string | undefined {
  return milliseconds === undefined ? undefined : new Date(milliseconds).toISOString();
}

export function backendRows(viewer: User, activity: Activity): ReportRow<'backends'>[] {
  return Array.from(activity.connections, (handle) => {
    const { user, processId, peer, isBackground } = handle.identity;
    const status = handle.status();
    const shownToAll = { pid: processId, user_name: user.name, application_name: status.application };
    if (!maySupervise(viewer, handle)) return { ...shownToAll, query: '<insufficient privilege>' };
    return {
      ...shownToAll,
      state: status.state,
      query: status.query,
      wait_event_type: status.waitEvent && waitEventTypes[status.waitEvent],
      wait_event: status.waitEvent,
      xact_start: timestamp(status.transactionStartedAt),
      query_start: timestamp(status.queryStartedAt),
      backend_start: timestamp(status.connectedAt),
      state_change: timestamp(status.stateChangedAt),
      client_addr: peer?.address,
      client_port: peer?.port,
      backend_type: isBackground ? 'background worker' : 'client backend',
      ssl: peer?.tls !== undefined,
      ssl_version: peer?.tls?.version,
      ssl_cipher: peer?.tls?.cipher,
    };
  });
}

export function activityRows({ name }: User, activity: Activity): ReportRow<'activity'>[] {
  const own = [...activity.connections].filter(({ identity }) => identity.user.name === name);
  return own.map((handle) => {
    const { application, state, statement } = handle.status();
    return {
      pid: handle.identity.processId,
      user_name: name,
      application_name: application,
      state,
      statement: statement?.text,
      started_at: timestamp(statement?.startedAt),
      requests: statement?.requests,
      records: statement?.records,
      read_units: statement?.readUnits,
    };
  });
}

export function statementRows({ name }: User, activity: Activity): ReportRow<'statements'>[] {
  return activity.totalsOf(name).map(([statement, { milliseconds, readUnits, ...counts }]) => ({
    statement,
    ...counts,
    milliseconds: milliseconds.toFixed(3),
    read_units: readUnits,
    dollars: dollarsFor(readUnits),
  }));
}
