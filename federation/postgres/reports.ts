/** The relations whose rows pgspan makes itself. A report's device is its place here. */
export const reports = {
  refresh: { report: 'text' },
  activity: {
    pid: 'integer',
    user_name: 'text',
    application_name: 'text',
    state: 'text',
    statement: 'text',
    started_at: 'timestamptz',
    requests: 'bigint',
    records: 'bigint',
    read_units: 'numeric',
  },
  statements: {
    statement: 'text',
    calls: 'bigint',
    errors: 'bigint',
    milliseconds: 'numeric',
    requests: 'bigint',
    records: 'bigint',
    read_units: 'numeric',
    dollars: 'numeric',
  },
  materialized_views: {
    name: 'text',
    refreshed_at: 'timestamptz',
    age: 'interval',
    took: 'interval',
    rows: 'bigint',
    bytes: 'bigint',
    refresh_seconds: 'integer',
    refreshing: 'boolean',
    failed_at: 'timestamptz',
    error: 'text',
  },
} as const;

export type ReportName = keyof typeof reports;

export const reportNames = Object.keys(reports) as ReportName[];
