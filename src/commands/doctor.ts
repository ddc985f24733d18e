import type { Config } from '../config/config.js';
import { createConnector } from '../stores.js';
import { UserError } from '../user-error.js';

/** Checks each connection and permission. */
export async function doctor(config: Config): Promise<void> {
  let problems = 0;
  for (const schema of config.schemas) {
    const connector = await createConnector(schema);
    const findings = await connector.diagnose?.(new AbortController().signal).finally(() => connector.close());
    for (const { subject, problem } of findings ?? []) {
      if (problem) problems++;
      process.stdout.write(`${problem ? 'FAILED' : 'ok    '}  ${connector.schema}: ${subject}\n`);
    }
  }
  if (problems > 0) throw new UserError(`${problems} checks failed`);
}
