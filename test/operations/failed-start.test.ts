import { mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { stringify } from 'yaml';
import { loadConfig } from '../../src/config/load.js';
import { startFederation } from '../../src/start-federation.js';
import { openSearchUrl } from '../support/opensearch.js';

vi.mock(import('../../federation/postgres/template.js'), async (original) => {
  const template = await original();
  return { ...template, builtinsFile: `${template.builtinsFile}.missing` };
});

test('a start that lacks a file of the package leaves no worker and no scratch folder', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'pgspan-start-'));
  vi.stubEnv('TMPDIR', folder);
  onTestFinished(() => {
    vi.unstubAllEnvs();
    rmSync(folder, { recursive: true });
  });
  const file = join(folder, 'pgspan.yaml');
  writeFileSync(file, stringify({ version: 1, schemas: { search: { store: 'opensearch', url: openSearchUrl() } } }));
  const starting = startFederation(await loadConfig(file, {}), { users: [], warn() {} });
  await expect(starting).rejects.toThrow('builtins.json.missing');
  expect(readdirSync(folder)).toEqual(['pgspan.yaml']);
});
