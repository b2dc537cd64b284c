// The guards in front of every route: the key, Host, Origin and CORS.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import {
  httpUpstream,
  modernClient,
  rawSocket,
  SAMPLE,
  send,
  startProxy,
  tempDir,
} from './support/index.js';

const KEY = 'open-sesame';
const authorization = `Bearer ${KEY}`;

test('the key', async (t) => {
  const upstream = await httpUpstream(t, { readOnly: true, tools: { height: '{"height": 7}' } });
  const keyFile = join(tempDir(t), 'key');
  writeFileSync(keyFile, `${KEY}\r\n`);
  const config = `[server]\napi_key_file = ${keyFile}\n[endpoint *]\nttl = 1h`;
  const proxy = await startProxy(t, { upstream, config });
  const call = (value) => send(proxy, { path: '/height', headers: { authorization: value } });

  await t.test('opens the way in any letter case of its scheme, and is not passed on', async () => {
    for (const value of [authorization, `bearer ${KEY}`, `BEARER  ${KEY}`]) {
      assert.equal((await call(value)).status, 200);
    }
    assert.equal(
      (await modernClient(proxy, { headers: { authorization } }).call('height')).outcome,
      'hit',
    );
    assert.ok(
      !JSON.stringify(upstream.requests.items.map((r) => [r.headers, r.body])).includes(KEY),
    );
  });

  await t.test('guards a stored answer against every near miss', async () => {
    const wrong = [`${KEY}x`, KEY.slice(0, -1), KEY.toUpperCase(), KEY + KEY].map(
      (key) => `Bearer ${key}`,
    );
    for (const value of [undefined, '', 'Bearer', KEY, `Basic ${KEY}`, ...wrong]) {
      const reply = await call(value);
      assert.deepEqual(
        [reply.status, reply.json.success, reply.json.error.code],
        [401, false, 401],
      );
      assert.match(reply.headers['www-authenticate'], /^Bearer /);
      assert.equal(
        reply.headers['www-authenticate'].includes('invalid_token'),
        wrong.includes(value),
      );
    }
  });

  await t.test('is not asked for where clients look for OAuth metadata', async () => {
    for (const path of ['/.well-known/oauth-protected-resource/mcp', '/mcp/.well-known/openid-configuration'])
      for (const headers of [{}, { authorization }, { authorization: 'Bearer wrong' }]) {
        const reply = await send(proxy, { path, headers });
        assert.deepEqual([reply.status, reply.headers['www-authenticate']], [404, undefined]);
      }
  });

  await t.test('guards every route but health, each in its own language', async () => {
    for (const path of ['/mcp', '/mcp/', '/sse', '/messages']) {
      const { status, json } = await send(proxy, { path, body: {} });
      assert.deepEqual([status, json.jsonrpc], [401, '2.0']);
    }
    for (const path of [
      '/openapi.json',
      '/metrics',
      '/status',
      '/status?format=json',
      '/tools/healthz',
      '/x',
    ]) {
      const { status, json } = await send(proxy, { path });
      assert.deepEqual([status, json.success], [401, false]);
    }
    for (const path of ['/healthz', '/readyz'])
      assert.equal((await send(proxy, { path })).status, 200);
  });

  await t.test('is asked for before the body is', async () => {
    const socket = await rawSocket(t, proxy);
    socket.write(
      'POST /height HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n',
    );
    assert.equal((await socket.replies.next()).status, 401);
  });

  await t.test('changes with a reload, and is never logged', async () => {
    writeFileSync(keyFile, 'second');
    await proxy.reload(config);
    assert.equal((await call(authorization)).status, 401);
    assert.equal((await call('Bearer second')).status, 200);
    assert.ok(!proxy.log.items.join().includes(KEY));
  });
});

test('Host, Origin and CORS', async (t) => {
  const proxy = await startProxy(t, {
    upstream: SAMPLE,
    config: `[server]
api_key = ${KEY}
max_request = 1K
allow_host = MCP.example.com
allow_host = one.example:8443
allow_origin = https://app.example.com`,
  });
  const call = (headers, more) =>
    send(proxy, {
      path: '/chain_height',
      body: {},
      headers: { authorization, ...headers },
      ...more,
    });
  const origin = 'https://app.example.com';

  await t.test('a Host is an address, loopback or listed', async () => {
    for (const host of [
      'LOCALHOST:1',
      'localhost.',
      '192.0.2.7:80',
      '[2001:db8::1]:80',
      '[::1]',
      'mcp.example.com:443',
      'one.example:8443',
    ])
      assert.equal((await call({ host })).status, 200, host);
    for (const host of [
      'other.example',
      'localhost.other.example',
      '127.0.0.1.other.example',
      'one.example:80',
      'localhost:80@other.example',
      '[localhost]',
    ]) {
      const { status, json } = await call({ host });
      assert.equal(status, 403, host);
      assert.match(json.error.message, /allow_host/);
      assert.equal((await send(proxy, { path: '/healthz', headers: { host } })).status, 200);
    }
    assert.match(
      (await call({ host: 'other.example' }, { path: '/mcp' })).json.error.message,
      /allow_host/,
    );
  });

  await t.test('an Origin is loopback or listed', async () => {
    for (const allowed of [
      origin,
      'http://localhost:6274',
      'https://127.0.0.1',
      'http://[::1]:3000',
    ]) {
      const { status, headers } = await call({ origin: allowed });
      assert.deepEqual(
        [status, headers['access-control-allow-origin'], headers.vary],
        [200, allowed, 'Origin'],
      );
      for (const name of ['Mcp-Session-Id', 'ETag', 'Cache-Status', 'Age', 'WWW-Authenticate']) {
        assert.ok(headers['access-control-expose-headers'].includes(name), name);
      }
    }
    for (const other of [
      'null',
      '',
      'http://app.example.com',
      `${origin}:8443`,
      `${origin}.other.example`,
      'http://localhost.other.example',
      'http://192.0.2.7',
      'http://mcp.example.com',
    ]) {
      const { status, headers, json } = await call({ origin: other });
      assert.deepEqual([status, headers['access-control-allow-origin']], [403, undefined], other);
      assert.match(json.error.message, /allow_origin/);
    }
  });

  await t.test('a preflight needs no key, and allows the headers of MCP', async () => {
    const wanted = 'authorization,content-type,mcp-protocol-version,mcp-param-region';
    const preflight = (from) =>
      send(proxy, {
        method: 'OPTIONS',
        path: '/mcp',
        headers: {
          origin: from,
          'access-control-request-method': 'POST',
          'access-control-request-headers': wanted,
        },
      });
    const { status, headers } = await preflight(origin);
    assert.deepEqual([status, headers['access-control-allow-origin']], [204, origin]);
    assert.equal(headers['access-control-allow-headers'], wanted);
    assert.match(headers['access-control-allow-methods'], /POST, DELETE/);
    assert.equal((await preflight('https://other.example')).status, 403);
  });

  await t.test('an allowed page can read refusals too', async () => {
    for (const [expected, pending] of [
      [401, call({ origin, authorization: undefined })],
      [413, call({ origin }, { body: 'x'.repeat(2000) })],
    ]) {
      const { status, headers } = await pending;
      assert.deepEqual([status, headers['access-control-allow-origin']], [expected, origin]);
    }
  });

  await t.test('"*" allows any', async () => {
    await proxy.reload('[server]\nallow_host = *\nallow_origin = *');
    assert.equal(
      (await call({ host: 'other.example', origin: 'https://other.example' })).status,
      200,
    );
  });
});

test('a unix socket takes any Host, but not any Origin', async (t) => {
  const proxy = await startProxy(t, {
    upstream: SAMPLE,
    listen: `unix:${join(tempDir(t), 'proxy.sock')}`,
  });
  const call = (headers) => send(proxy, { path: '/chain_height', body: {}, headers });
  assert.equal((await call({ host: 'other.example' })).status, 200);
  assert.equal((await call({ origin: 'https://other.example' })).status, 403);
});
