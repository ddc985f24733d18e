import { beforeAll, test } from 'vitest';
import { useShop } from '../../harness.js';
import { pytest, virtualEnvironment } from '../pytest.js';

const timeoutMs = 600_000;
const shop = useShop();
let bin: string;

beforeAll(async () => {
  bin = await virtualEnvironment('superset', 'superset/requirements.txt');
});

test('Apache Superset', () => pytest(bin, 'superset/test_superset.py', shop, timeoutMs), timeoutMs);
