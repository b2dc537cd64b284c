// Things that last as long as a test.
//
//   defer(t, undo)       run undo() when the test ends, last in first out, even if others fail
//   tempDir(t)           a fresh directory
//   scoped(body)         run body(t) outside node:test, then undo what it deferred
//   listen(t, handler, {tls, port})
//                        an HTTP(S) server on loopback → {origin, port, close()}
//   makeCertificate(t, names)
//                        a self-signed certificate → {key, cert, caFile}, to pass as `tls`
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const stacks = new WeakMap();

async function unwind(stack) {
  const errors = [];
  while (stack.length > 0) {
    try {
      await stack.pop()();
    } catch (error) {
      errors.push(error);
    }
  }
  if (errors.length > 0) throw errors[0];
}

// t.after() alone would run hooks first in first out, and skip those after a failure.
export function defer(t, undo) {
  if (!stacks.has(t)) {
    stacks.set(t, []);
    t.after(() => unwind(stacks.get(t)));
  }
  stacks.get(t).push(undo);
}

export async function scoped(body) {
  let finish;
  try {
    return await body({ after: (hook) => (finish = hook) });
  } finally {
    await finish?.();
  }
}

export function tempDir(t) {
  const dir = mkdtempSync(join(tmpdir(), 'proxy-test-'));
  defer(t, () => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

export async function listen(t, handler, { tls, port = 0 } = {}) {
  const server = tls ? https.createServer(tls, handler) : http.createServer(handler);
  // An idle connection that closes just as it is reused would fail a call at random.
  server.keepAliveTimeout = 0;
  await once(server.listen(port, '127.0.0.1'), 'listening');
  const close = () =>
    new Promise((resolve) => {
      server.close(() => resolve());
      server.closeAllConnections();
    });
  defer(t, close);
  const bound = server.address().port;
  return { origin: `${tls ? 'https' : 'http'}://127.0.0.1:${bound}`, port: bound, close };
}

export function makeCertificate(t, names = 'IP:127.0.0.1') {
  const dir = tempDir(t);
  const [keyFile, caFile] = [join(dir, 'key.pem'), join(dir, 'cert.pem')];
  execFileSync(
    'openssl',
    [
      'req',
      '-x509',
      '-newkey',
      'ec',
      '-pkeyopt',
      'ec_paramgen_curve:P-256',
      '-nodes',
      '-days',
      '1',
      '-subj',
      '/CN=test',
      '-addext',
      `subjectAltName=${names}`,
      '-keyout',
      keyFile,
      '-out',
      caFile,
    ],
    { stdio: 'pipe' },
  );
  return { key: readFileSync(keyFile), cert: readFileSync(caFile), caFile };
}
