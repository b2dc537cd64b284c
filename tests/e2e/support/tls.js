// A proxy that speaks TLS.
//
//   serverCertificate(t)    a new certificate, which send() trusts → {cert, key, certFile,
//                           keyFile, config}; `config` is the [server] section that names it
//   await startTlsProxy(t, options)   startProxy() with one → the proxy, with `certificate`
import { dirname, join } from 'node:path';
import { TRUSTED } from './http.js';
import { startProxy } from './proxy.js';
import { makeCertificate } from './scope.js';

export function serverCertificate(t) {
  const { cert, key, caFile: certFile } = makeCertificate(t);
  const keyFile = join(dirname(certFile), 'key.pem');
  TRUSTED.push(cert);
  const config = `[server]\ntls_cert_file = ${certFile}\ntls_key_file = ${keyFile}\n`;
  return { cert, key, certFile, keyFile, config };
}

export async function startTlsProxy(t, { config = '', ...options }) {
  const certificate = serverCertificate(t);
  const proxy = await startProxy(t, { ...options, config: certificate.config + config });
  return Object.assign(proxy, { certificate, url: proxy.url.replace('http:', 'https:') });
}
