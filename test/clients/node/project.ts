import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll } from 'vitest';
import { nodeClients } from './packages.js';

/** A user's project with these files, from which the Node clients resolve. It lasts until the file's tests end. */
export function useProject(files: Record<string, string>): string {
  const folder = mkdtempSync(join(nodeClients, 'project-'));
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
  afterAll(() => rmSync(folder, { recursive: true }));
  return folder;
}
