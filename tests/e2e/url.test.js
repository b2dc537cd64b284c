// Upstreams at a URL: sessions, redirects, credentials, and a REST bridge.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import {
  eventually,
  HOLD,
  httpUpstream,
  legacyClient,
  listen,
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

const TOOLS = { height: '{"height": 7}', slow: HOLD };
const isCall = (body) => body.includes('tools/call');

test('each client session has its own at the upstream, with its own capabilities', async (t) => {
  const tools = { session: ({ headers }) => JSON.stringify(headers['mcp-session-id']) };
  const upstream = await httpUpstream(t, { tools, replies: 'sse' });
  const proxy = await startProxy(t, { upstream });
  const clients = [
    await legacyClient(proxy, { capabilities: { roots: {} } }),
    await legacyClient(proxy),
  ];
  const sessions = [];
  for (const client of [...clients, ...clients]) {
    await client.call('session');
    sessions.push(upstream.calls().at(-1).headers['mcp-session-id']);
  }
  assert.notEqual(sessions[0], sessions[1]);
  assert.deepEqual(sessions.slice(2), sessions.slice(0, 2));
  assert.equal(
    upstream.received.items.filter(({ params }) => params?.capabilities?.roots).length,
    1,
  );

  await send(clients[0].endpoint, { method: 'DELETE', headers: clients[0].headers });
  const deleted = await upstream.requests.next(({ method }) => method === 'DELETE');
  assert.equal(deleted.headers['mcp-session-id'], sessions[0]);
});

test('a forgotten session is made anew once, however the upstream says it', async (t) => {
  const upstream = await httpUpstream(t, { tools: TOOLS });
  const client = await legacyClient(await startProxy(t, { upstream }));
  upstream.sessions.clear();
  assert.equal((await client.call('height')).envelope.data.height, 7);

  let refusals = 0;
  upstream.intercept = (request, response, body) =>
    isCall(body) &&
    ++refusals &&
    !respond(response, 400, 'Bad Request: No valid session ID provided', 'text/plain');
  assert.equal((await client.call('height')).envelope.success, false);
  assert.deepEqual([refusals, upstream.calls().length], [2, 1]);
});

test('a call whose connection dies is not sent again', async (t) => {
  const upstream = await httpUpstream(t, { tools: TOOLS });
  const client = modernClient(await startProxy(t, { upstream }));
  await client.call('height');
  upstream.tools = { ...TOOLS, slow: ({ channel }) => void channel.response.destroy() };
  assert.ok((await client.call('slow')).envelope.error.code >= 502);
  assert.equal(upstream.calls('slow').length, 1);
});

test('a stream that the upstream closes early is resumed from its last event', async (t) => {
  let id;
  const slow = (request) => {
    id = request.id;
    request.write('id: e1\nretry: 1\ndata:\n\n');
    request.channel.response.end();
  };
  const intercept = ({ headers }, response) =>
    headers['last-event-id'] === 'e1' &&
    !respond(
      response,
      200,
      `data: ${rpc({ id, result: textResult('7') })}\n\n`,
      'text/event-stream',
    );
  const upstream = await httpUpstream(t, { tools: { slow }, intercept });
  const { envelope } = await modernClient(await startProxy(t, { upstream })).call('slow');
  assert.deepEqual([envelope.data, upstream.calls().length], [7, 1]);
});

test('a redirect is followed within the origin, and no further', async (t) => {
  let strays = 0;
  const other = await listen(t, (request, response) => respond(response, 500, String(++strays)));
  const moveTo = (location, when) => (request, response, body) =>
    when(request, body) && response.writeHead(307, { location }).end();
  const upstream = await httpUpstream(t, {
    tools: TOOLS,
    intercept: moveTo('/mcp/', ({ url }) => url === '/mcp'),
  });
  const client = modernClient(await startProxy(t, { upstream, env: { http_proxy: other.origin } }));
  assert.equal((await client.call('height')).envelope.data.height, 7);

  upstream.intercept = moveTo(`${other.origin}/mcp`, (request, body) => isCall(body));
  const { error } = (await client.call('height')).envelope;
  assert.deepEqual([error.code, /redirect/.test(error.message), strays], [502, true, 0]);
});

for (const [transport, serve] of [
  ['Streamable HTTP', httpUpstream],
  ['HTTP+SSE', sseUpstream],
  ['REST', restUpstream],
]) {
  test(`${transport}: an upstream that starts late or goes away is found again`, async (t) => {
    const upstream = await serve(t, { tools: TOOLS });
    await upstream.stop();
    const rest = restClient(await startProxy(t, { upstream, ready: false }));
    for (let outage = 0; outage < 2; outage++) {
      assert.equal((await rest.call('height')).status, 503);
      await upstream.start();
      await eventually(async () => (await rest.call('height')).status === 200);
      await upstream.stop();
    }
  });

  test(`${transport}: identities share nothing, and no credential is stored or logged`, async (t) => {
    const tools = {
      whoami: ({ headers }) =>
        JSON.stringify({
          length: headers.authorization.length,
          site: headers['x-site'],
          pad: 'word '.repeat(999),
        }),
    };
    const upstream = await serve(t, { tools });
    const config = `[server]\nlog_level = debug\naccess_log = on
      [upstream]\nforward_header = Authorization\nheader = X-Site: one\n[endpoint whoami]\nttl = 1h\nmax_tokens = 500\n`;
    const proxy = await startProxy(t, { upstream, config });
    const as = (token) => modernClient(proxy, { headers: { authorization: `Bearer ${token}` } });
    const replies = [];
    for (const token of ['s3cret', 's3cret2', 's3cret'])
      replies.push(await as(token).call('whoami'));
    assert.deepEqual(
      replies.map(({ outcome, envelope: { data } }) => [outcome, data.length, data.site]),
      [
        ['miss', 13, 'one'],
        ['miss', 14, 'one'],
        ['hit', 13, 'one'],
      ],
    );
    const [{ cursor }] = replies[0].envelope.meta.omitted;
    assert.equal((await as('s3cret').call('proxy_read_more', { cursor })).envelope.success, true);
    assert.equal((await as('s3cret2').call('proxy_read_more', { cursor })).envelope.success, false);

    await proxy.stop();
    const files = readdirSync(proxy.cacheDir).map((name) =>
      readFileSync(join(proxy.cacheDir, name)),
    );
    for (const text of [...files, proxy.log.items.join()]) assert.ok(!text.includes('s3cret'));
  });
}

test("the upstream's 401 reaches only a client whose Authorization was forwarded", async (t) => {
  const intercept = (request, response, body) =>
    isCall(body) && response.writeHead(401, { 'www-authenticate': 'Bearer realm="up"' }).end();
  const upstream = await httpUpstream(t, { tools: TOOLS, intercept });
  const proxy = await startProxy(t, { upstream });
  const client = modernClient(proxy, { headers: { authorization: 'Bearer mine' } });
  const ours = await client.call('height');
  assert.deepEqual([ours.status, ours.envelope.error.code], [200, 502]);
  assert.match(ours.envelope.error.message, /401.*header/);

  await proxy.restart({ config: '[upstream]\nforward_header = Authorization\n' });
  const theirs = await client.call('height');
  assert.deepEqual([theirs.status, theirs.headers['www-authenticate']], [401, 'Bearer realm="up"']);
});

test("an upstream's 429 keeps its code and its words", async (t) => {
  const intercept = (request, response, body) =>
    isCall(body) && !respond(response, 429, 'Slow down.\n', 'text/plain');
  const upstream = await httpUpstream(t, { tools: TOOLS, intercept });
  const { status, envelope } = await restClient(await startProxy(t, { upstream })).call('height');
  assert.deepEqual([status, envelope.error.message.endsWith(': Slow down.')], [429, true]);
});

test('a REST bridge under a prefix', async (t) => {
  const inputSchema = { type: 'object', properties: { id: { type: 'string' } }, required: ['id'] };
  const upstream = await restUpstream(t, {
    prefix: '/ergo',
    apiKey: 'k',
    tools: { ...TOOLS, report: '# Report\n\n- **Height**: 1,510,699', box: ({ raw }) => raw },
    definitions: { box: { description: 'One box.', inputSchema } },
  });
  const config = '[upstream]\nheader = Authorization: Bearer k\n[endpoint height]\nttl = 1h\n';
  const proxy = await startProxy(t, { upstream, config });
  const client = await legacyClient(proxy);
  const errorOf = async (name) => (await client.call(name)).envelope.error;

  await t.test('has its operations as tools, for MCP and REST alike', async () => {
    const box = (await client.listTools()).find(({ name }) => name === 'box');
    assert.deepEqual([box.description, box.inputSchema.required], ['One box.', ['id']]);
    assert.match(
      (await client.call('box', { id: 'a', n: 2n ** 70n })).text,
      /"n":1180591620717411303424/,
    );
    await client.call('height');
    assert.match((await restClient(proxy).call('height')).headers['cache-status'], /hit/);
  });

  await t.test('has its quoted Markdown read as Markdown', async () => {
    const { data, meta } = (await client.call('report')).envelope;
    assert.deepEqual([data, meta.format], [{ _title: 'Report', height: 1510699 }, 'markdown']);
  });

  await t.test('has its failures made readable', async () => {
    const refused = await errorOf('box');
    assert.deepEqual([refused.code, /id/.test(refused.message)], [422, true]);
    upstream.tools.slow = (request) => request.fail('the box was not found');
    const { code, message } = await errorOf('slow');
    assert.deepEqual([code, message], [404, 'the box was not found']);
    upstream.tools.slow = (request) =>
      request.respond(200, '<html><h1>Bad Gateway</h1></html>', 'text/html');
    assert.equal((await errorOf('slow')).code, 502);
  });
});
