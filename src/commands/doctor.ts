import type { Role } from '../../catalog/access.js';
import type { Finding } from '../../catalog/connector.js';
import { orError, SqlError } from '../../catalog/errors.js';
import { mayWrite } from '../../catalog/grants.js';
import { createConnector } from '../../connectors/registry.js';
import type { SchemaConfig } from '../../connectors/store.js';
import type { Config } from '../config/config.js';
import { printable } from '../output/printable.js';
import { describeProblem } from '../output/problem.js';
import { UserError } from '../user-error.js';
import { examineServices } from './doctor-services.js';
import { type Diagnosis, policiesFor } from './iam-policy.js';

/** Checks each connection and permission, and prints the least IAM policy. It rejects if a check fails. */
export async function doctor(config: Config): Promise<void> {
  const roles = [config.owner, ...config.accounts.map(({ user }) => user)].map(({ role }) => role);
  const [diagnoses, services] = await Promise.all([
    Promise.all(config.schemas.map((schema) => examine(schema, roles))),
    examineServices(config),
  ]);
  const examined = [
    ...diagnoses.map(({ schema, findings }) => ({ name: schema.declaration.name, findings })),
    ...services,
  ];
  for (const { name, findings } of examined) {
    for (const { subject, problem } of findings) {
      process.stdout.write(`${problem ? 'FAILED' : 'ok    '}  ${printable(`${name}: ${subject}`)}\n`);
      if (problem) process.stdout.write(describeProblem(problem).replace(/^(?=.)/gm, '        '));
    }
  }
  for (const [identity, policy] of policiesFor(diagnoses, roles, services)) {
    process.stdout.write(`\nIAM policy for ${identity}:\n${JSON.stringify(policy, undefined, 2)}\n`);
  }

  const findings = examined.flatMap((each) => each.findings);
  const failed = findings.filter(({ problem }) => problem).length;
  if (failed === 0) return;
  throw new UserError(
    `${failed} of ${findings.length} checks failed. One may hide others, so run doctor again after a fix.`,
  );
}

async function examine(schema: SchemaConfig, roles: readonly Role[]): Promise<Diagnosis> {
  const isWritten = (name: string): boolean =>
    roles.some((role) => mayWrite(role, { schema: schema.declaration.name, name }));
  const diagnose = async (): Promise<Finding[]> => {
    const connector = await createConnector(schema);
    try {
      return await connector.diagnose(new AbortController().signal, isWritten);
    } finally {
      await connector.close();
    }
  };
  const outcome = await orError(diagnose());
  return { schema, findings: outcome instanceof SqlError ? [{ subject: 'connection', problem: outcome }] : outcome };
}
