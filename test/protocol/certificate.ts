import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';

export const ecdsa = '-newkey ec -pkeyopt ec_paramgen_curve:prime256v1';

/** Self-signed for 127.0.0.1, in files that last as long as the test. */
export function makeCertificate(algorithm = ecdsa) {
  const folder = mkdtempSync(join(tmpdir(), 'pgspan-tls-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const [certFile, keyFile] = [join(folder, 'cert.pem'), join(folder, 'key.pem')];
  const request = `req -x509 -nodes -days 1 -subj /CN=pgspan -addext subjectAltName=IP:127.0.0.1 ${algorithm}`;
  execFileSync('openssl', [...request.split(' '), '-out', certFile, '-keyout', keyFile], { stdio: 'pipe' });
  return { certFile, keyFile, cert: readFileSync(certFile), key: readFileSync(keyFile) };
}
