// Upstreams at a URL that bend the rules, or that sit behind something which does.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { deflateSync, gzipSync } from 'node:zlib';
import {
  decode,
  eventually,
  HOLD,
  httpUpstream,
  legacyClient,
  modernClient,
  respond,
  restClient,
  restUpstream,
  rpc,
  send,
  sseUpstream,
  startProxy,
  textResult,
} from './support/index.js';

const readiness = async (proxy) => (await send(proxy, { path: '/readyz' })).status;
const isCall = (body) => decode(body).method === 'tools/call';
const openings = (upstream) => upstream.received.items.filter((m) => m.method === 'initialize');

function sendEncoded(response, encoding, bytes, type = 'application/json') {
  response.writeHead(200, { 'content-type': type, 'content-encoding': encoding }).end(bytes);
  return true;
}

test('a compressed reply is decoded, within max_response', async (t) => {
  const message = ({ id }, text) => rpc({ id, result: textResult(text) });
  const reply = (encoding, make, type) => (call) =>
    void sendEncoded(call.channel.response, encoding, make(call), type);
  const tools = {
    gzip: reply('gzip', (call) => gzipSync(message(call, 'seven'))),
    deflate: reply('deflate', (call) => deflateSync(message(call, 'seven'))),
    events: reply(
      'gzip',
      (call) => gzipSync(`data: ${message(call, 'seven')}\n\n`),
      'text/event-stream',
    ),
    huge: reply('gzip', (call) => gzipSync(message(call, 'x'.repeat(8 << 20)))),
    corrupt: reply('gzip', () => 'this is not gzip'),
  };
  const upstream = await httpUpstream(t, { tools });
  const config = '[upstream]\nmax_response = 1MB';
  const client = restClient(await startProxy(t, { upstream, config }));
  for (const name of ['gzip', 'deflate', 'events']) {
    assert.equal((await client.call(name)).envelope.data._text, 'seven', name);
  }
  assert.match((await client.call('huge')).envelope.error.message, /max_response/);
  assert.match((await client.call('corrupt')).envelope.error.message, /Content-Encoding/);
});

test("a REST bridge's compressed body is decoded before it is cached", async (t) => {
  const intercept = ({ method }, response) =>
    method === 'POST' && sendEncoded(response, 'gzip', gzipSync('{"height": 7}'));
  const upstream = await restUpstream(t, { tools: { height: '' }, intercept });
  const client = restClient(await startProxy(t, { upstream, args: ['--ttl', '1m'] }));
  for (let i = 0; i < 2; i++) {
    assert.deepEqual((await client.call('height')).envelope.data, { height: 7 });
  }
});

for (const [name, start] of Object.entries({ http: httpUpstream, sse: sseUpstream })) {
  test(`a balancer's cookie goes back for its own session alone, over ${name}`, async (t) => {
    let issued = 0;
    const intercept = ({ url, headers }, response, body) => {
      if (url !== '/sse' && decode(body).method !== 'initialize') return;
      if (!headers.cookie.includes('route')) response.setHeader('set-cookie', `route=${++issued}`);
    };
    const upstream = await start(t, { tools: { cookie: (call) => call.headers.cookie }, intercept });
    const config = `[upstream]\nprotocol = ${name}\nheader = Cookie: own=1\n[endpoint *]\nnormalize = off`;
    const proxy = await startProxy(t, { upstream, config });
    const clients = [modernClient(proxy), await legacyClient(proxy), await legacyClient(proxy)];
    for (const [index, client] of [...clients.entries(), ...clients.entries()]) {
      const { result } = await client.call('cookie');
      assert.equal(result.content[0].text, `route=${index + 1}; own=1`);
    }
  });
}

test("a stateless upstream's cookie does not pass from one caller to the next", async (t) => {
  const intercept = (_, response) => void response.setHeader('set-cookie', 'user=first');
  const tools = { cookie: (call) => call.headers.cookie ?? 'no cookie' };
  const upstream = await httpUpstream(t, { era: 'modern', tools, intercept });
  const client = restClient(await startProxy(t, { upstream }));
  await client.call('cookie');
  assert.equal((await client.call('cookie')).envelope.data._text, 'no cookie');
});

test('an upstream that forgets each session at once is not ready, and is left in peace', async (t) => {
  const upstream = await httpUpstream(t, { tools: { height: '7' } });
  const proxy = await startProxy(t, { upstream });
  const times = [];
  upstream.intercept = (_, response, body) => {
    if (decode(body).method === 'initialize') times.push(performance.now());
    upstream.sessions.clear();
  };
  assert.ok((await restClient(proxy).call('height')).status >= 502);
  await proxy.log.next(/^warning: .*forgotten the session each time/);
  await eventually(async () => {
    assert.equal(await readiness(proxy), 503);
    return times.length >= 7;
  });
  assert.ok(times[6] - times[0] >= 500, `7 sessions within ${times[6] - times[0]} ms`);

  upstream.intercept = undefined;
  assert.equal((await restClient(proxy).call('height')).envelope.data, 7);
  assert.equal(await readiness(proxy), 200);
});

test('a lost session that is reported with status 200 is opened again', async (t) => {
  const sessionError = (call) => call.fail(-32603, 'the browser session has expired');
  const upstream = await httpUpstream(t, { tools: { height: '7', browse: sessionError } });
  const client = await legacyClient(await startProxy(t, { upstream }));
  const reports = [
    () => [rpc({ id: null, error: { code: -32600, message: 'Invalid Request' } })],
    () => [rpc({ error: { code: -32001, message: 'Session not found' } })],
    ({ id }) => [rpc({ id, error: { code: -32600, message: 'Unknown session' } })],
    () => [`data: ${rpc({ id: null, error: { code: -32600, message: 'No' } })}\n\n`, 'text/event-stream'],
  ];
  for (const [index, report] of reports.entries()) {
    upstream.intercept = ({ headers }, response, body) => {
      if (!isCall(body) || upstream.sessions.has(headers['mcp-session-id'])) return false;
      respond(response, 200, ...report(decode(body)));
      return true;
    };
    upstream.sessions.clear();
    assert.equal((await client.call('height')).envelope.data, 7);
    assert.equal(upstream.calls('height').length, index + 1);
  }
  const before = openings(upstream).length;
  assert.equal((await client.call('browse')).error.code, -32603);
  assert.equal(upstream.calls('browse').length, 1, "a tool's own error is no lost session");
  assert.equal(openings(upstream).length, before);
});

test('the root of mcpo --config gets a message that names its servers', async (t) => {
  const description = 'From MCP\n\n- **available tools**：\n    - [time](/time/docs)\n    - [ergo](/ergo/docs)';
  const document = { openapi: '3.1.0', info: { title: 'MCP OpenAPI Proxy', description }, paths: {} };
  const intercept = ({ url }, response) =>
    url === '/openapi.json' && (respond(response, 200, JSON.stringify(document)), true);
  const proxy = await startProxy(t, { upstream: await restUpstream(t, { intercept }) });
  await proxy.log.next(/^warning: .*mcpo --config.*url: \/time, \/ergo$/);
});

test('a bridge that wants a key that we lack is not ready until a call works', async (t) => {
  const upstream = await restUpstream(t, { tools: { height: '7' }, apiKey: 'secret' });
  const proxy = await startProxy(t, { upstream });
  assert.equal((await restClient(proxy).call('height')).status, 502);
  await proxy.log.next(/^warning: .*401; check the credentials/);
  const polls = () => upstream.requests.items.filter(({ url }) => url === '/openapi.json').length;
  const before = polls();
  await eventually(() => polls() >= before + 2);
  assert.equal(await readiness(proxy), 503, 'a list that anyone may read proves nothing');

  upstream.apiKey = undefined;
  assert.equal((await restClient(proxy).call('height')).status, 200);
  assert.equal(await readiness(proxy), 200);
});

test('a 403 for one tool leaves the proxy ready', async (t) => {
  const tools = { height: '7', admin: (call) => call.respond(403, '{}') };
  const proxy = await startProxy(t, { upstream: await restUpstream(t, { tools }) });
  await restClient(proxy).call('height');
  assert.equal((await restClient(proxy).call('admin')).status, 502);
  assert.equal(await readiness(proxy), 200);
});

test('every WWW-Authenticate reaches the client', async (t) => {
  const challenges = ['Basic realm="a"', `Bearer scope="${'read '.repeat(300)}"`, 'DPoP algs="ES256"'];
  const intercept = (_, response, body) =>
    isCall(body) && response.writeHead(401, { 'www-authenticate': challenges }).end();
  const upstream = await httpUpstream(t, { tools: { height: '7' }, intercept });
  const proxy = await startProxy(t, { upstream, config: '[upstream]\nforward_header = Authorization' });
  const headers = { authorization: 'Bearer old' };
  for (const client of [restClient(proxy, { headers }), modernClient(proxy, { headers })]) {
    const reply = await client.call('height');
    assert.equal(reply.status, 401);
    assert.equal(reply.headers['www-authenticate'], challenges.join(', '));
  }
});

// Only the least wait is checked, which a busy machine cannot shorten.
const RETRY_MS = 600;
async function assertWaits(reconnected) {
  const start = performance.now();
  await reconnected;
  assert.ok(performance.now() - start > RETRY_MS - 50, `${performance.now() - start} ms`);
}

for (const [name, start] of Object.entries({ http: httpUpstream, sse: sseUpstream })) {
  test(`the retry: of a stream without event ids is obeyed, over ${name}`, async (t) => {
    const upstream = await start(t);
    await startProxy(t, { upstream, config: `[upstream]\nprotocol = ${name}` });
    (await upstream.listeners.next()).response.end(`retry: ${RETRY_MS}\n\n`);
    await assertWaits(upstream.listeners.next());
  });
}

test("the retry: of a call's stream is obeyed when its connection breaks", async (t) => {
  const upstream = await httpUpstream(t, { tools: { slow: HOLD } });
  const client = restClient(await startProxy(t, { upstream }));
  await upstream.listeners.next();
  const reply = client.call('slow');
  const call = await upstream.held('slow');
  call.write(`id: 1\nretry: ${RETRY_MS}\ndata:\n\n`);
  call.channel.response.write(':\n', () => call.channel.response.destroy());
  const resumed = upstream.listeners.next();
  await assertWaits(resumed);
  (await resumed).send(rpc({ id: call.id, result: textResult('7') }));
  assert.equal((await reply).envelope.data, 7);
});

test('server/discover is sent again if the error offers our own revision', async (t) => {
  const upstream = await httpUpstream(t, { era: 'modern' });
  upstream.methods['server/discover'] = (request) => {
    delete upstream.methods['server/discover'];
    request.fail(-32022, 'Unsupported', { data: { supported: ['2026-07-28'] }, status: 400 });
  };
  await startProxy(t, { upstream });
  assert.deepEqual(openings(upstream), []);
});

test('a tool with an invalid x-mcp-header is left out of the list', async (t) => {
  const marked = (name, type = 'string') => ({ type, 'x-mcp-header': name });
  const schemas = {
    plain: { a: marked('A'), b: { properties: { c: marked('C', ['integer', 'null']) } } },
    mentions: { 'x-mcp-header': { type: 'object', default: { 'x-mcp-header': '' } } },
    spaced: { a: marked('A B') },
    number: { a: marked('A', 'number') },
    twice: { a: marked('Name'), b: marked('NAME') },
    item: { a: { type: 'array', items: marked('A') } },
    choice: { a: { anyOf: [{ properties: { b: marked('B') } }] } },
  };
  const upstream = await httpUpstream(t, { era: 'modern' });
  for (const [name, properties] of Object.entries(schemas)) {
    upstream.tools[name] = 'done';
    upstream.definitions[name] = { inputSchema: { type: 'object', properties } };
  }
  const proxy = await startProxy(t, { upstream });
  const names = (await modernClient(proxy).listTools()).map((tool) => tool.name);
  assert.deepEqual(names, ['plain', 'mentions']);
  await proxy.log.next(/^warning: .*"twice" has an x-mcp-header that repeats another/);
});
