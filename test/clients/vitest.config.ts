import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

export default defineConfig({
  root: fileURLToPath(new URL('../..', import.meta.url)),
  test: {
    include: ['test/clients/**/*.test.ts'],
    globalSetup: 'test/support/global-setup.ts',
    // Files share installations, which must not be made twice at once.
    fileParallelism: false,
    testTimeout: 120_000,
    // Hooks install the clients.
    hookTimeout: 900_000,
  },
});
