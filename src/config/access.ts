import { defaultLimits, type Limits, owner, type Role, type User, withWrites } from '../../catalog/access.js';
import { UserError } from '../user-error.js';
import type { AccessSettings, LimitSettings, RoleSettings } from './access-format.js';
import type { Config } from './config.js';
import type { FileSettings } from './format.js';

type Access = Pick<Config, 'owner' | 'accounts'>;

export function toAccess(settings: AccessSettings, server: FileSettings['server']): Access {
  const half = Math.ceil(server.max_dedicated_workers / 2);
  const limits = toLimits(settings.limits, defaultLimits);
  const roles = new Map([...(settings.roles ?? [])].map(([name, role]) => [name, toRole(name, role, limits, half)]));
  // An owner who is the only user has nobody to leave workers to.
  const dedicatedWorkers = settings.users?.size ? half : Infinity;
  const limited = { ...owner, role: { ...owner.role, limits, dedicatedWorkers } };
  return {
    owner: server.allow_writes ? withWrites(limited, true) : limited,
    accounts: [...(settings.users ?? [])].map(([name, { role, password }]) => ({
      user: { name, role: roles.get(role) as Role },
      verifier: password,
    })),
  };
}

/** Applies `--allow-writes`. */
export function allowingWrites(config: Config, allowed: boolean | undefined): Config {
  return allowed ? { ...config, owner: withWrites(config.owner, true) } : config;
}

/** For a command that runs without a server. It asks no password: who can read the file can also change it. */
export function chooseUser({ owner, accounts }: Access, name = owner.name): User {
  const users = [owner, ...accounts.map(({ user }) => user)];
  const chosen = users.find((user) => user.name === name);
  if (chosen) return chosen;
  throw new UserError(`--user: expected one of ${users.map((user) => user.name).join(', ')}`);
}

function toRole(name: string, settings: RoleSettings, inherited: Limits, dedicatedWorkers: number): Role {
  const wanted = toLimits(settings.limits, inherited);
  const ceilings = toLimits(settings.ceilings, wanted);
  return {
    name,
    grants: settings.grants,
    limits: lesserLimits(wanted, ceilings),
    ceilings,
    hourly: { records: settings.per_hour.records ?? Infinity, readUnits: settings.per_hour.read_units ?? Infinity },
    dedicatedWorkers: settings.max_dedicated_workers ?? dedicatedWorkers,
    mayScan: settings.scans,
    mayRefresh: settings.refresh,
    mayEmbed: settings.embed,
    caches: settings.caches,
  };
}

function toLimits(settings: LimitSettings, defaults: Limits): Limits {
  return {
    records: settings.max_records ?? defaults.records,
    readUnits: settings.max_read_units ?? defaults.readUnits,
    seconds: settings.max_seconds ?? defaults.seconds,
    diskMegabytes: settings.max_disk_mb ?? defaults.diskMegabytes,
    writes: settings.max_writes ?? defaults.writes,
  };
}

function lesserLimits(a: Limits, b: Limits): Limits {
  return {
    records: Math.min(a.records, b.records),
    readUnits: Math.min(a.readUnits, b.readUnits),
    seconds: Math.min(a.seconds, b.seconds),
    diskMegabytes: Math.min(a.diskMegabytes, b.diskMegabytes),
    writes: Math.min(a.writes, b.writes),
  };
}
