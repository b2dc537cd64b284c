// Named clients: keys, what each may reach, rates, defaults and revocation.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import {
  ACCEPT,
  HOLD,
  legacyClient,
  modernClient,
  repoPath,
  restClient,
  rpc,
  runProxy,
  send,
  sseClient,
  startProxy,
  stdioUpstream,
  tempDir,
} from './support/index.js';
import { officialClient } from './support/official.js';

const CONFIG = `[server]
api_key = key-of-server
access_log = on
[client ops]
api_key = key-of-ops
admin = on
[client chat]
api_key = key-of-chat
api_key = next-key-of-chat
allow = get_*
[client all]
api_key = key-of-all
[endpoint get_* wallet]
scope = shared
ttl = 1m
max_tokens = 400
`;
const LONG = JSON.stringify(Array.from({ length: 2000 }, (_, i) => i));

const as = (name) => ({ headers: name ? { authorization: `Bearer key-of-${name}` } : {} });

async function team(t, more = '', options = {}) {
  const tools = { get_rows: LONG, wallet: LONG, slow: HOLD };
  const upstream = await stdioUpstream(t, { tools, ...options });
  return { upstream, proxy: await startProxy(t, { upstream, config: CONFIG + more }) };
}

test('every route admits only those whom it should', async (t) => {
  const { proxy } = await team(t);
  const [anyone, anyKey, admins] = ['none wrong chat all ops server', 'chat all ops server', 'ops server'];
  const ping = { body: rpc({ id: 1, method: 'ping' }), accept: ACCEPT };
  const routes = {
    ROUTE_HEALTH: ['/healthz', anyone],
    ROUTE_READY: ['/readyz', anyone],
    ROUTE_MCP: ['/mcp', anyKey, ping],
    ROUTE_SSE: ['/sse', anyKey, { body: '{}' }],
    ROUTE_MESSAGES: ['/messages', anyKey, ping],
    ROUTE_OPENAPI: ['/openapi.json', anyKey],
    ROUTE_ENDPOINT: ['/get_rows', anyKey],
    ROUTE_METRICS: ['/metrics', admins],
    ROUTE_STATUS: ['/status', admins],
    ROUTE_CACHE: ['/-/cache', admins],
  };
  const declared = readFileSync(repoPath('proxy/frontend/paths.h'), 'utf8').match(/\bROUTE_\w+/g);
  assert.deepEqual(Object.keys(routes).sort(), [...new Set(declared)].sort(), 'add the new route');
  for (const [path, admitted, { body, accept = '*/*' } = {}] of Object.values(routes)) {
    for (const who of anyone.split(' ')) {
      const headers = { ...as(who === 'none' ? '' : who).headers, accept };
      const { status } = await send(proxy, { path, body, headers });
      const refusal = anyKey.includes(who) ? 403 : 401;
      const got = status === 401 || status === 403 ? status : 'admitted';
      assert.equal(got, admitted.includes(who) ? 'admitted' : refusal, `${who} at ${path}`);
    }
  }
});

test('on every frontend, a client sees and calls only what it is allowed', async (t) => {
  const { proxy, upstream } = await team(t);
  const frontends = {
    modern: (who) => modernClient(proxy, as(who)),
    legacy: (who) => legacyClient(proxy, as(who)),
    sse: (who) => sseClient(t, proxy, as(who)),
  };
  for (const [who, mayUseWallet] of [['chat', false], ['all', true], ['server', true]]) {
    for (const [name, connect] of Object.entries(frontends)) {
      const client = await connect(who);
      const tools = (await client.listTools()).map((tool) => tool.name);
      assert.equal(tools.includes('wallet'), mayUseWallet, `${who} on ${name}`);
      assert.ok(tools.includes('get_rows') && tools.includes('proxy_read_more'));
      assert.equal(Boolean((await client.call('wallet')).result), mayUseWallet);
      assert.ok((await client.call('get_rows')).envelope.success);
    }
    const rest = restClient(proxy, as(who));
    assert.equal((await rest.call('wallet')).status, mayUseWallet ? 200 : 404);
    assert.equal('/wallet' in (await rest.get('/openapi.json')).json.paths, mayUseWallet);
  }
  assert.equal(upstream.calls().length, 2); // clients share cached answers

  const { cursor } = (await modernClient(proxy, as('all')).call('wallet')).envelope.meta.omitted[0];
  for (const [tool, args] of [['proxy_read_more', { cursor }], ['proxy_query', { cursor, query: '[0]' }]]) {
    assert.equal((await modernClient(proxy, as('ops')).call(tool, args)).envelope.success, true);
    assert.equal((await modernClient(proxy, as('chat')).call(tool, args)).envelope.success, false);
  }
});

test("a page is under its endpoint's allow and rates, but not under a client's defaults", async (t) => {
  const page = (name) => `[page ${name}_page]\nendpoint = ${name}\ntemplate = builtin:network-graph\n`;
  const few = '[client few]\napi_key = key-of-few\nrate = 1/h\nformat = markdown\nmax_tokens = 200';
  const { proxy, upstream } = await team(t, page('get_rows') + page('wallet') + few);
  const pagesOf = async (who) => {
    const { paths } = (await restClient(proxy, as(who)).get('/openapi.json')).json;
    return Object.keys(paths).filter((path) => path.endsWith('_page'));
  };
  const open = (who, name) => restClient(proxy, as(who)).call(name);
  assert.deepEqual(await pagesOf('chat'), ['/get_rows_page']);
  assert.deepEqual(await pagesOf('all'), ['/get_rows_page', '/wallet_page']);
  assert.equal((await open('', 'wallet_page')).status, 401);
  assert.equal((await open('all', 'wallet_page')).status, 200);
  assert.equal((await open('chat', 'wallet_page')).status, 404);
  assert.equal((await open('chat', 'get_rows_page')).status, 200);
  await proxy.log.next(/endpoint="get_rows" .* client=chat$/);
  assert.ok((await open('few', 'wallet_page')).text.includes(LONG));
  assert.equal((await open('few', 'wallet_page')).envelope.error.code, 429);
  assert.equal(upstream.calls().length, 2);
});

test("a task and a session are their client's own", async (t) => {
  const task = { taskId: 't1', status: 'working', createdAt: '', lastUpdatedAt: '', ttl: 1 };
  const { proxy, upstream } = await team(t, '', { methods: { 'tasks/get': task } });
  upstream.tools.wallet = { task };
  const [all, chat] = [await legacyClient(proxy, as('all')), await legacyClient(proxy, as('chat'))];
  await all.request('tools/call', { name: 'wallet', task: {} });
  assert.ok((await all.request('tasks/get', { taskId: 't1' })).result);
  for (const method of ['tasks/get', 'tasks/result', 'tasks/cancel'])
    assert.match((await chat.request(method, { taskId: 't1' })).error.message, /no such task/);

  const borrow = () => all.request('ping', {}, as('chat'));
  assert.equal((await borrow()).status, 404);
  await proxy.restart();
  assert.equal((await borrow()).status, 404);
  assert.equal((await all.request('ping')).status, 200);

  const { endpoint } = await sseClient(t, proxy, as('all'));
  const body = rpc({ id: 9, method: 'ping' });
  assert.equal((await send(endpoint, { body, ...as('chat') })).status, 404);
});

test('rate counts every call, also in a batch, and a model can read the refusal', async (t) => {
  const { proxy } = await team(t, '[client few]\napi_key = key-of-few\nrate = 3/h');
  const client = await legacyClient(proxy, { ...as('few'), revision: '2025-03-26' });
  const calls = [1, 2, 3, 4].map((id) => rpc({ id, method: 'tools/call', params: { name: 'get_rows' } }));
  const { json } = await client.post(`[${calls}]`);
  assert.deepEqual(json.map(({ result }) => result.isError).sort(), [false, false, false, true]);

  const refused = await restClient(proxy, as('few')).call('get_rows');
  assert.equal(refused.status, 429);
  assert.ok(refused.headers['retry-after'] > 1100 && refused.headers['retry-after'] <= 1200);
  const sdk = await officialClient(t, proxy, { era: 'legacy', transport: 'http', ...as('few') });
  assert.match((await sdk.call('get_rows', {})).content[0].text, /"code":429.*3\/h.*try again in/);
  assert.equal((await restClient(proxy, as('all')).call('get_rows')).status, 200);
});

test('upstream_rate spares hits', async (t) => {
  const { proxy } = await team(t, '[client few]\napi_key = key-of-few\nupstream_rate = 1/h');
  const rest = restClient(proxy, as('few'));
  const statuses = [];
  for (const n of [1, 1, 2, 1]) statuses.push((await rest.call('get_rows', { n })).status);
  assert.deepEqual(statuses, [200, 200, 429, 200]);
});

test("a client's defaults lie between the endpoint's and the call's", async (t) => {
  const { proxy } = await team(t, '[client script]\napi_key = key-of-script\nmax_tokens = 0\nformat = compact');
  const ask = async (who, query) => (await restClient(proxy, as(who)).call('get_rows', {}, { query })).envelope;
  assert.equal((await ask('all')).meta.is_truncated, true);
  assert.deepEqual(await ask('script'), { success: true, data: JSON.parse(LONG) });
  assert.ok((await ask('script', { _max_tokens: 400 })).data.length < 2000);
});

test("one client's flood does not starve another", async (t) => {
  const { proxy, upstream } = await team(t, '[upstream]\nmax_concurrent = 1');
  const flood = Array.from({ length: 20 }, (_, n) => restClient(proxy, as('all')).call('slow', { n }));
  await proxy.settle(...flood);
  const other = restClient(proxy, as('ops')).call('slow', { n: 'other' });
  await proxy.settle(other);
  const order = [];
  while (order.length <= flood.length) {
    const request = await upstream.held('slow');
    order.push(request.args.n);
    request.answer('1');
  }
  await Promise.all([...flood, other]);
  assert.ok(order.indexOf('other') <= 2, order.join());
});

test('a reload rotates and revokes keys, and closes their streams', async (t) => {
  const { proxy } = await team(t);
  const next = { headers: { authorization: 'Bearer next-key-of-chat' } };
  const [old, kept] = [await sseClient(t, proxy, as('chat')), await sseClient(t, proxy, next)];
  const session = await legacyClient(proxy, as('chat'));
  const listen = modernClient(proxy, as('chat')).request('subscriptions/listen', { notifications: {} });
  await listen.events.next();
  await proxy.reload(`${CONFIG.replace('api_key = key-of-chat\n', '')}[client new]\napi_key = key-of-new`);
  await Promise.all([old.stream, listen]);
  assert.equal((await session.request('ping')).status, 401);
  assert.equal((await session.request('ping', {}, next)).status, 200);
  assert.ok((await kept.call('get_rows')).result);
  assert.equal((await restClient(proxy, as('new')).call('get_rows')).status, 200);
});

test('the log and the metrics name the client, and refusals are logged within a bound', async (t) => {
  const { proxy } = await team(t);
  await restClient(proxy, as('chat')).call('get_rows');
  await proxy.log.next(/endpoint="get_rows" .* client=chat$/);
  for (let i = 0; i < 50; i++) await restClient(proxy, as('nobody')).call('get_rows');
  const metrics = (await send(proxy, { path: '/metrics', ...as('ops') })).text;
  assert.match(metrics, /^ergo_mcp_proxy_client_calls_total\{client="chat",outcome="miss"\} 1$/m);
  const status = (await send(proxy, { path: '/status', ...as('ops') })).text;
  assert.match(status, /"chat"/);
  await proxy.stop();
  const refusals = proxy.log.items.filter((line) => line.includes('refused a request')).length;
  assert.ok(refusals > 0 && refusals < 20, `${refusals} lines`);
  assert.doesNotMatch(proxy.log.items.join() + metrics + status, /key-of-/);
});

test('mistakes in a client section are named', async (t) => {
  const dir = tempDir(t);
  writeFileSync(join(dir, 'key'), '\uFEFFsecret\r\n');
  for (const [text, message] of [
    ['[client a]\nadmin = on', /:1: \[client a\] has no key/],
    ['[client a]\napi_key = k\nrate = 5', /:3: rate: "5" is not a rate/],
    ['[client a]\napi_key = secret\n[client b]\napi_key_file = key', /:3: .*a key of \[client a\]/],
    ['[client a]\napi_key = secret\n[server]\napi_key = secret', /:1: .*api_key of \[server\]/],
    ['[client a]\napi_key = k\n[client a]', /:3: .*repeats the name/],
    ['[client a]\napi_key = k\n[upstream]\nforward_header = Authorization', /:4: forward_header/],
  ]) {
    writeFileSync(join(dir, 'proxy.conf'), text);
    const { status, stderr } = await runProxy(['check', '-c', join(dir, 'proxy.conf')]);
    assert.equal(status, 2, text);
    assert.match(stderr, message);
    assert.doesNotMatch(stderr, /secret/);
  }
});
