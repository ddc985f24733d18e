import { configDefaults, defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['{src,protocol,catalog,federation,connectors,test,bench}/**/*.test.ts'],
    exclude: [...configDefaults.exclude, 'test/clients/**'],
    globalSetup: 'test/support/global-setup.ts',
    // Generous, since these only catch hangs: no test asserts a time.
    testTimeout: 120_000,
    hookTimeout: 300_000,
  },
});
