import { availableParallelism } from 'node:os';
import { configDefaults, defineConfig } from 'vitest/config';

/** Only this release of OpenSearch can be installed with the neural-search plugin. */
const hasNeuralSearch = process.env.PGSPAN_TEST_OPENSEARCH_VERSION === '2.19.1';

const folders = '{src,protocol,catalog,federation,connectors,test,bench}';
const slowTests = `${folders}/**/*.slow.test.ts`;

/** The unit tests lie beside the code, and need no server. */
const testsByMode: Record<string, string> = {
  slow: slowTests,
  unit: '{src,protocol,catalog,federation,connectors}/**/*.test.ts',
};

export default defineConfig(({ mode }) => ({
  test: {
    include: [testsByMode[mode] ?? `${folders}/**/*.test.ts`],
    exclude: [
      ...configDefaults.exclude,
      'test/clients/**',
      'test/clusters/**',
      ...(mode === 'slow' ? [] : [slowTests]),
      ...(hasNeuralSearch ? [] : ['test/search/neural-search.test.ts']),
    ],
    globalSetup: mode === 'unit' ? [] : 'test/support/global-setup.ts',
    // Tests mostly wait for servers, so two cores have room for two files. The slow ones load a server to its limits.
    maxWorkers: Math.max(mode === 'slow' ? 1 : 2, availableParallelism() - 1),
    // Generous, since these only catch hangs: no test asserts a time.
    testTimeout: 120_000,
    hookTimeout: 300_000,
  },
}));
