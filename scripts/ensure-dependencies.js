// Lets `npm test`, `npm run demo` and `npm run bench` work in a fresh clone. It may import only what Node ships.
import { execSync } from 'node:child_process';
import { existsSync } from 'node:fs';

if (!existsSync('node_modules/vitest')) execSync('npm ci --include=dev', { stdio: 'inherit' });
