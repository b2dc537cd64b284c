// Clients, and the relays between them and the proxy.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import {
  defer,
  HOLD,
  legacyClient,
  modernClient,
  restClient,
  rpc,
  runProxy,
  send,
  startProxy,
  stdioUpstream,
  tempDir,
} from './support/index.js';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startNginx } from './support/nginx.js';
import { officialClient } from './support/official.js';

const JSON_ONLY = { accept: 'application/json' };

describe('a silent request', { concurrency: true }, () => {
  for (const [era, connect] of Object.entries({ legacy: legacyClient, modern: modernClient })) {
    test(`is kept alive through nginx's idle limit (${era})`, async (t) => {
      const upstream = await stdioUpstream(t, { tools: { slow: HOLD } });
      const proxy = await startProxy(t, { upstream });
      const nginx = await startNginx(
        t,
        `location / { proxy_pass ${proxy.url}; proxy_read_timeout 11s; }`,
      );
      const plain = (await connect(proxy, { headers: JSON_ONLY })).call('slow');
      const first = await upstream.held();
      const call = (await connect(nginx)).call('slow');
      const second = await upstream.held();
      const { status, headers } = await call.head;
      assert.deepEqual([status, headers['content-type']], [200, 'text/event-stream']);

      first.answer('1');
      second.answer('2');
      assert.match((await call).text, /^: keep-alive\n\n/);
      assert.equal((await call).envelope.data, 2);
      assert.equal((await plain).headers['content-type'], 'application/json');
    });
  }

  test('that is an initialize still gets its session id', async (t) => {
    const upstream = await stdioUpstream(t, { methods: { initialize: HOLD } });
    const proxy = await startProxy(t, { upstream, ready: false });
    const hello = send(proxy, {
      path: '/mcp',
      headers: { accept: 'application/json, text/event-stream' },
      body: rpc({ id: 1, method: 'initialize', params: { protocolVersion: '2025-11-25' } }),
    });
    defer(t, hello.abort);
    assert.ok((await hello.head).headers['mcp-session-id']);
  });
});

test("a cancelled request's POST ends as a stream, or with an error", async (t) => {
  const upstream = await stdioUpstream(t, { tools: { slow: HOLD } });
  const proxy = await startProxy(t, { upstream });
  const client = await legacyClient(proxy, { revision: '2025-03-26' });
  const request = rpc({ id: 9, method: 'tools/call', params: { name: 'slow' } });
  const cancelled = async (body, headers) => {
    const pending = client.post(body, headers);
    await upstream.held();
    assert.equal((await client.notify('notifications/cancelled', { requestId: 9 })).status, 202);
    return pending;
  };
  for (const body of [request, `[${request}]`]) {
    const { status, headers, text } = await cancelled(body);
    assert.deepEqual([status, headers['content-type'], text], [200, 'text/event-stream', '']);
    const plain = await cancelled(body, JSON_ONLY);
    const [{ id, error }] = [plain.json].flat();
    assert.deepEqual([plain.status, id, error.code], [200, 9, -32800]);
  }
});

const PREFIXES = {
  'X-Forwarded-Prefix': ['', '/; proxy_set_header X-Forwarded-Prefix /chain/'],
  'base_path, which nginx strips': ['[server]\nbase_path = /chain/', '/'],
  'base_path, which nginx keeps': ['[server]\nbase_path = /chain', ''],
};

for (const [name, [config, rest]] of Object.entries(PREFIXES)) {
  test(`behind nginx at /chain/, with ${name}`, async (t) => {
    const upstream = await stdioUpstream(t, { tools: { height: '7' } });
    const proxy = await startProxy(t, { upstream, config });
    const nginx = await startNginx(t, `location /chain/ { proxy_pass ${proxy.url}${rest}; }`);
    const url = `${nginx.url}/chain`;

    const client = await officialClient(t, { url }, { era: 'legacy', transport: 'sse' });
    assert.equal(JSON.parse((await client.call('height')).content[0].text).data, 7);

    const { servers, paths } = (await send({ url }, { path: '/openapi.json' })).json;
    const path = servers[0].url + Object.keys(paths)[0];
    assert.equal(path, '/chain/height');
    assert.equal((await send(nginx, { path, method: 'POST' })).json.data, 7);

    const page = (await send({ url }, { path: '/status' })).text;
    const figures = new URL(/fetch\('(.*?)'/.exec(page)[1], `${url}/status`);
    assert.equal((await send({ url: figures.href })).json.upstream.usable, true);
  });
}

test('a prefix that is no path is refused', async (t) => {
  const proxy = await startProxy(t, { upstream: await stdioUpstream(t) });
  for (const prefix of ['chain', '//example.com', '/a b', '/a?b', '/a"b', '/\\a']) {
    for (const path of ['/sse', '/openapi.json']) {
      const { status, json } = await send(proxy, { path, headers: { 'x-forwarded-prefix': prefix } });
      assert.equal(status, 400);
      assert.match(json.error.message, /X-Forwarded-Prefix/);
    }
    const file = join(tempDir(t), 'proxy.conf');
    writeFileSync(file, `[server]\nbase_path = ${prefix}\n`);
    assert.match((await runProxy(['check', '-c', file])).stderr, /:2: base_path: /);
  }
});

test('a tool without arguments has no requestBody', async (t) => {
  const schemas = {
    bare: { type: 'object' },
    empty: { type: 'object', properties: {}, required: [], additionalProperties: false },
    titled: { $schema: 'http://json-schema.org/draft-07/schema#', title: 'T', properties: {} },
    some: { type: 'object', properties: { a: { type: 'string' } } },
    open: { type: 'object', additionalProperties: { type: 'string' } },
    either: { anyOf: [{ properties: { a: {} } }, { properties: { b: {} } }] },
  };
  const each = (make) => Object.fromEntries(Object.keys(schemas).map((n) => [n, make(n)]));
  const upstream = await stdioUpstream(t, {
    tools: each(() => '1'),
    definitions: each((name) => ({ inputSchema: schemas[name] })),
  });
  const { paths } = (await restClient(await startProxy(t, { upstream })).get('/openapi.json')).json;
  assert.deepEqual(
    Object.keys(schemas).filter((name) => paths[`/${name}`].post.requestBody),
    ['some', 'open', 'either'],
  );
});

test('over REST an image is also a data: URI, which a budget never cuts', async (t) => {
  const data = Buffer.alloc(30_000, 'pixels').toString('base64');
  const images = [
    { type: 'image', mimeType: 'image/png', data },
    { type: 'image', mimeType: 'image/gif', data: 'R0lG\r\nODlh\n' },
    { type: 'image', mimeType: 'image/png', data: ') [x](https://example.com' },
    { type: 'audio', mimeType: 'audio/wav', data: 'AA==' },
  ];
  const rows = JSON.stringify(Array.from({ length: 2000 }, (_, i) => i));
  const upstream = await stdioUpstream(t, {
    tools: { chart: { content: [{ type: 'text', text: rows }, ...images] } },
  });
  const proxy = await startProxy(t, { upstream, config: '[endpoint chart]\nttl = 1m' });
  const rest = restClient(proxy);
  const uris = [`data:image/png;base64,${data}`, 'data:image/gif;base64,R0lGODlh'];
  for (const query of [{}, {}, { _max_tokens: 600 }, { _max_tokens: 600, _format: 'compact' }]) {
    assert.deepEqual((await rest.get('chart', query)).envelope.meta.images, uris);
  }
  assert.deepEqual((await rest.get('chart')).envelope.meta.content, images);
  const { text } = await rest.get('chart', { _format: 'markdown', _max_tokens: 600 });
  assert.ok(text.endsWith(uris.map((uri) => `\n![](${uri})\n`).join('')));
  assert.doesNotMatch((await modernClient(proxy).call('chart')).text, /data:image/);
});
