import { maskUserSettings } from '../../sandbox/environment.js';
import { launchOpenSearch } from '../../sandbox/opensearch/launch-opensearch.js';

/** Runs once before all tests, whose processes inherit its environment. */
export default async function setUp(): Promise<() => Promise<void>> {
  maskUserSettings();
  const { url, stop } = await launchOpenSearch();
  process.env.PGSPAN_TEST_OPENSEARCH_URL = url;
  return stop;
}
