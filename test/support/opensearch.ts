/** The address of the OpenSearch that the global set-up started or was pointed at. */
export function openSearchUrl(): string {
  const url = process.env.PGSPAN_TEST_OPENSEARCH_URL;
  if (!url) throw new Error('No OpenSearch is set up for this process. Run the tests with `npm test` or `npx vitest`.');
  return url;
}
