// TLS towards clients.
import assert from 'node:assert/strict';
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { copyFileSync, writeFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { connect } from 'node:tls';
import {
  defer,
  HOLD,
  legacyClient,
  modernClient,
  rawSocket,
  restClient,
  run,
  runProxy,
  SAMPLE,
  send,
  sseClient,
  stdioUpstream,
  TRUSTED,
} from './support/index.js';
import { serverCertificate, startTlsProxy } from './support/tls.js';

const CACHED = '[endpoint height large]\nttl = 1m\n';
const LARGE = Array.from({ length: 600_000 }, (_, i) => i);

async function handshake(t, { port }, options) {
  const socket = connect({ host: '127.0.0.1', port, ca: TRUSTED, ...options });
  defer(t, () => socket.destroy());
  await once(socket, 'secureConnect');
  return socket;
}

const get = (path, fields = '') => `GET ${path} HTTP/1.1\r\nHost: localhost\r\n${fields}\r\n`;
const CLOSE = 'Connection: close\r\n';

test('every route is served over TLS', async (t) => {
  const upstream = await stdioUpstream(t, {
    tools: { height: '7', large: JSON.stringify(LARGE), slow: HOLD, size: (r) => `${r.args.s.length}` },
  });
  const proxy = await startTlsProxy(t, { upstream, config: CACHED });
  const clients = [modernClient(proxy), await legacyClient(proxy), await sseClient(t, proxy)];

  await t.test('small and large calls on each frontend, at once', async () => {
    const check = async (client) => {
      assert.equal((await client.call('height')).envelope.data, 7);
      assert.deepEqual((await client.call('large')).envelope.data, LARGE);
      assert.equal((await client.call('size', { s: 'x'.repeat(3e6) })).envelope.data, 3e6);
    };
    await Promise.all([...clients, restClient(proxy)].map(check));
  });

  await t.test('the operator routes, with curl', async () => {
    for (const path of ['/healthz', '/readyz', '/metrics', '/status', '/openapi.json']) {
      const flags = ['-fsS', '--noproxy', '*', '--cacert', proxy.certificate.certFile];
      const { status, stderr } = await run(['curl', ...flags, proxy.url + path]);
      assert.equal(status, 0, stderr);
    }
  });

  await t.test('events arrive before the answer', async () => {
    const call = clients[0].call('slow', {}, { meta: { progressToken: 1 } });
    const request = await upstream.held();
    request.progress(1, 2);
    await call.events.next((message) => message.method === 'notifications/progress');
    request.answer('1');
    assert.equal((await call).envelope.data, 1);
  });

  await t.test('pipelined replies stay whole and in order for a late reader', async (t) => {
    const socket = await handshake(t, proxy);
    socket.pause();
    socket.write((get('/large') + get('/height')).repeat(3) + get('/height', CLOSE));
    await proxy.settle();
    const bodies = (await text(socket)).split(/HTTP\/1\.1 200 OK\r\n.*?\r\n\r\n/s).slice(1);
    assert.deepEqual(
      bodies.map((body) => JSON.parse(body).data),
      [LARGE, 7, LARGE, 7, LARGE, 7, 7],
    );
  });

  await t.test('a client that has closed its side is still answered', async (t) => {
    const socket = await handshake(t, proxy, { allowHalfOpen: true });
    socket.end(get('/large'));
    assert.deepEqual(JSON.parse((await text(socket)).split('\r\n\r\n')[1]).data, LARGE);
  });

  await t.test('TLS 1.2 and 1.3 are spoken, and 1.1 is not', async (t) => {
    for (const maxVersion of ['TLSv1.2', 'TLSv1.3']) {
      const socket = await handshake(t, proxy, { maxVersion });
      assert.equal(socket.getProtocol(), maxVersion);
      socket.write(get('/height', CLOSE));
      assert.match(await text(socket), /"data":7/);
    }
    const old = { minVersion: 'TLSv1.1', maxVersion: 'TLSv1.1', ciphers: 'ALL:@SECLEVEL=0' };
    await assert.rejects(handshake(t, proxy, old), /alert protocol version/);
  });

  await t.test('plain HTTP is told to use https', async () => {
    const plain = { url: `http://127.0.0.1:${proxy.port}` };
    for (const client of [restClient(plain), modernClient(plain)]) {
      const { status, json } = await client.call('height');
      assert.equal(status, 400);
      assert.match(json.error.message, /speaks TLS: use https:/);
    }
  });

  await t.test('a broken handshake closes its connection alone', async (t) => {
    const socket = await rawSocket(t, proxy);
    await socket.write(Buffer.from([0x16, 3, 1, 0, 4, 9, 0, 0, 0]));
    await socket.closed();
    assert.equal((await clients[0].call('height')).outcome, 'hit');
  });
});

test('a handshake counts against max_connections and request_timeout', async (t) => {
  const proxy = await startTlsProxy(t, { upstream: SAMPLE, config: 'max_connections = 2\n' });
  const [silent, partial] = [await rawSocket(t, proxy), await rawSocket(t, proxy)];
  await partial.write(Buffer.from([0x16, 3, 1]));
  const { status, headers, text: body } = await send(proxy, { path: '/healthz' });
  assert.deepEqual([status, headers['retry-after']], [503, '1']);
  assert.match(body, /max_connections/);

  await proxy.reload(`${proxy.certificate.config}request_timeout = 200ms\n`);
  silent.destroy();
  const late = [await rawSocket(t, proxy), await rawSocket(t, proxy)];
  await late[0].write(Buffer.from([0x16, 3, 1]));
  assert.deepEqual(await Promise.all(late.map((socket) => socket.closed())), ['', '']);
});

test('SIGHUP loads a renewed certificate, and a bad one changes nothing', async (t) => {
  const proxy = await startTlsProxy(t, { upstream: SAMPLE });
  const { certFile, keyFile, config, cert } = proxy.certificate;
  const renewed = serverCertificate(t);
  const assertServes = async (pem) =>
    assert.equal(
      (await handshake(t, proxy)).getPeerCertificate().fingerprint256,
      new X509Certificate(pem).fingerprint256,
    );
  const assertRefused = async (changed, reason) => {
    await proxy.reload(changed, reason);
    await proxy.log.next('not reloaded');
    await assertServes(cert);
  };
  const earlier = await handshake(t, proxy);

  writeFileSync(certFile, 'half a file');
  await assertRefused(config, /tls_cert_file: cannot read a PEM certificate/);
  copyFileSync(renewed.certFile, certFile);
  await assertRefused(config, /tls_key_file: .* is not the key of tls_cert_file/);
  const expire = ['x509', '-in', renewed.certFile, '-key', renewed.keyFile, '-days', '-1'];
  assert.equal((await run(['openssl', ...expire, '-out', certFile])).status, 0);
  copyFileSync(renewed.keyFile, keyFile);
  await assertRefused(config, /expired/);
  copyFileSync(renewed.certFile, certFile);
  await assertRefused('', /turning TLS on or off .* needs a restart/);

  writeFileSync(keyFile, `\uFEFF${renewed.key}`.replaceAll('\n', '\r\n'));
  await proxy.reload(config);
  await assertServes(renewed.cert);
  earlier.write(get('/healthz', CLOSE));
  assert.match(await text(earlier), /^HTTP\/1.1 200/);
});

test('a certificate that cannot be used stops the start, and fails `check`', async (t) => {
  const [{ certFile, config, keyFile }, other] = [serverCertificate(t), serverCertificate(t)];
  const file = `${certFile}.conf`;
  for (const [content, reason] of [
    [`[server]\ntls_cert_file = ${certFile}\n`, /:2: .*tls_key_file/],
    [config.replace(keyFile, other.keyFile), /is not the key of/],
    [config.replace(certFile, `${certFile}.gone`), /cert\.pem\.gone/],
  ]) {
    writeFileSync(file, content);
    for (const words of [['check'], ['--listen', '127.0.0.1:0', '--no-cache', ...SAMPLE.args]]) {
      const args = words[0] === 'check' ? ['check', '-c', file] : ['-c', file, ...words];
      const { status, stderr } = await runProxy(args);
      assert.equal(status, 2, stderr);
      assert.match(stderr, reason);
    }
  }
});
