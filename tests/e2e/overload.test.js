// An upstream that is too slow, hangs, or asks for a pause. tests/unit/upstream has the decisions.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  ACCEPT,
  eventually,
  HOLD,
  httpUpstream,
  legacyClient,
  modernClient,
  rawSocket,
  restClient,
  restUpstream,
  rpc,
  run,
  send,
  sseUpstream,
  startProxy,
  stdioUpstream,
  tempDir,
} from './support/index.js';

const times = (count, make) => Promise.all(Array.from({ length: count }, (_, n) => make(n)));

async function sentCount(proxy, name) {
  const { text } = await send(proxy, { path: '/metrics' });
  return Number(new RegExp(`upstream_calls_total{endpoint="${name}"} (\\d+)`).exec(text)[1]);
}

test('a call that is queued for its whole timeout is not sent: 503, or stale', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { work: '1', slow: HOLD }, readOnly: true });
  const config =
    '[upstream]\nmax_concurrent = 1\n' +
    '[endpoint work]\ntimeout = 1s\nttl = 1ms\nstale_if_error = 1h\n';
  const proxy = await startProxy(t, { upstream, config });
  const rest = restClient(proxy);
  await rest.call('work', { n: 'stored' });
  await proxy.stored();
  const slow = rest.call('slow');
  const running = await upstream.held();

  const [stale, refused] = await Promise.all(['stored', 1].map((n) => rest.call('work', { n })));
  assert.deepEqual([stale.status, stale.headers['retry-after']], [200, undefined]);
  assert.deepEqual([refused.status, refused.headers['retry-after']], [503, '1']);
  assert.match(refused.envelope.error.message, /not sent/);
  running.answer('1');
  await slow;
  assert.deepEqual([await sentCount(proxy, 'work'), upstream.calls('work').length], [1, 1]);
});

test('200 slow calls run at once, whatever the calls before them took', async (t) => {
  let line = Promise.resolve();
  const computes = () => (line = line.then(() => sleep(10, '1')));
  const upstream = await stdioUpstream(t, { tools: { computes, slow: HOLD } });
  const rest = restClient(await startProxy(t, { upstream }));
  await times(20, (n) => rest.call('computes', { n }));
  const calls = times(200, (n) => rest.call('slow', { n }));
  for (const request of await times(200, () => upstream.held())) request.answer('1');
  assert.deepEqual(new Set((await calls).map(({ status }) => status)), new Set([200]));
});

test('a slow tool leaves slots for others, and a caller that leaves frees its place', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { slow: HOLD, cached: HOLD, fast: '7' } });
  const config = '[upstream]\nmax_concurrent = 8\n[endpoint cached]\nttl = 1h\n';
  const proxy = await startProxy(t, { upstream, config });
  const rest = restClient(proxy);
  const calls = Array.from({ length: 7 }, (_, n) => rest.call('slow', { n }));
  const running = await times(7, () => upstream.held());
  const queued = async () =>
    Number(/upstream_queued_calls (\d+)/.exec((await send(proxy, { path: '/metrics' })).text)[1]);
  calls.push(rest.call('slow', { n: 7 }));
  await eventually(async () => (await queued()) === 1);
  assert.equal((await rest.call('fast')).envelope.data, 7);
  calls.push(rest.call('cached'));
  running.push(await upstream.held());
  for (const client of [rest, modernClient(proxy), await legacyClient(proxy)]) {
    for (const name of ['slow', 'cached']) {
      const leaver = client.call(name, { n: 'leaves' });
      await eventually(async () => (await queued()) === 2);
      leaver.abort();
      await eventually(async () => (await queued()) === 1);
    }
  }
  for (const request of running) request.answer('1');
  (await upstream.held()).answer('1');
  await Promise.all(calls);
  assert.ok(upstream.calls().every(({ args }) => args.n !== 'leaves'));
});

test('a client that only stops sending keeps its place, and is answered', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { slow: HOLD } });
  const proxy = await startProxy(t, { upstream, config: '[upstream]\nmax_concurrent = 1\n' });
  const call = (more) => rpc({ id: 1, method: 'tools/call', params: { name: 'slow', ...more } });
  const _meta = {
    'io.modelcontextprotocol/protocolVersion': '2026-07-28',
    'io.modelcontextprotocol/clientCapabilities': {},
  };
  const modern = 'MCP-Protocol-Version: 2026-07-28\r\nMcp-Method: tools/call\r\nMcp-Name: slow\r\n';
  const requests = [
    ['/slow', '', '{}'],
    ['/slow', '', '{"n":1}'],
    ['/mcp', '', call()],
    ['/mcp', modern, call({ _meta })],
  ];
  const sockets = [];
  for (const [path, headers, body] of requests) {
    const socket = await rawSocket(t, proxy);
    await socket.write(
      `POST ${path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n` +
        `${headers}Content-Length: ${body.length}\r\n\r\n${body}`,
    );
    socket.end();
    sockets.push(socket);
  }
  const metrics = async () => (await send(proxy, { path: '/metrics' })).text;
  await eventually(async () => /upstream_queued_calls 3/.test(await metrics()));
  for (let left = sockets.length; left > 0; left--) (await upstream.held()).answer('4711');
  for (const socket of sockets) assert.match(await socket.closed(), /^HTTP\/1.1 200 OK\r\n.*4711/s);
});

test('a queued call is kept for a joiner, after its first caller has timed out', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { slow: HOLD, height: '7' } });
  const config = '[upstream]\nmax_concurrent = 1\n[endpoint height]\nttl = 1h\ntimeout = 2s\n';
  const proxy = await startProxy(t, { upstream, config });
  const rest = restClient(proxy);
  const slow = rest.call('slow');
  const running = await upstream.held();
  const first = rest.call('height');
  await proxy.settle(first);
  await sleep(1000); // The two deadlines have to differ.
  const joiner = rest.call('height');
  assert.equal((await first).status, 504);
  running.answer('1');
  assert.equal((await joiner).envelope.data, 7);
  await slow;
});

test('a cached tool that hangs holds a bounded number of connections', async (t) => {
  let open = 0;
  const hang = ({ channel }) => {
    open++;
    channel.closed.then(() => open--);
    return HOLD;
  };
  const upstream = await httpUpstream(t, { era: 'modern', tools: { hang, height: '7' } });
  const config = '[endpoint hang]\nttl = 1h\ntimeout = 50ms\n';
  const proxy = await startProxy(t, { upstream, config, wrapper: ['prlimit', '--nofile=128'] });
  const rest = restClient(proxy);
  for (let round = 0; upstream.calls('hang').length < 140; round++)
    await times(8, (n) => rest.call('hang', { round, n }));
  await eventually(() => open <= 128 / 8);
  assert.equal((await rest.call('height')).envelope.data, 7);
});

test('pending tasks/result hold no slots, and end when their clients leave', async (t) => {
  const methods = { 'tasks/result': HOLD, 'tasks/cancel': { taskId: 't', status: 'cancelled' } };
  const start = { task: { taskId: 't', status: 'working' } };
  const upstream = await stdioUpstream(t, { methods, tools: { start, slow: HOLD } });
  const config = '[upstream]\nmax_concurrent = 1\nforward_cancel = on\n';
  const client = await legacyClient(await startProxy(t, { upstream, config }));
  await client.request('tools/call', { name: 'start', task: {} });
  const waits = [ACCEPT, ACCEPT, 'application/json'].map((accept) =>
    client.request('tasks/result', { taskId: 't' }, { headers: { accept } }),
  );
  await times(3, () => upstream.held('tasks/result'));

  const slow = client.call('slow');
  const running = await upstream.held('slow');
  assert.equal((await client.request('tasks/cancel', { taskId: 't' })).result.status, 'cancelled');
  running.answer('1');
  await slow;

  for (const wait of waits) wait.abort();
  await times(3, () => upstream.next('notifications/cancelled'));
});

const REFUSALS = [
  ['Streamable HTTP', httpUpstream, 429, () => '60', () => 'Slow down.'],
  ['HTTP+SSE', sseUpstream, 503, () => '60', () => ''],
  ['REST', restUpstream, 503, () => new Date(Date.now() + 60_000).toUTCString(), () => '{}'],
  ...[429, 503].map((status) => [
    'a JSON-RPC error',
    httpUpstream,
    status,
    () => '60',
    (body) => rpc({ id: JSON.parse(body).id, error: { code: -32000, message: 'Not now.' } }),
  ]),
];

for (const [name, serve, status, retryAfter, text] of REFUSALS) {
  test(`${name}: ${status} stays so, and Retry-After is passed on and obeyed`, async (t) => {
    let refusals = 0;
    const intercept = (request, response, body) => {
      if (request.headers['x-user'] !== 'a' || !body.includes('limited')) return false;
      refusals++;
      return response.writeHead(status, { 'retry-after': retryAfter() }).end(text(body));
    };
    const upstream = await serve(t, { tools: { height: '7' }, intercept });
    const config = '[upstream]\nforward_header = x-user\n';
    const proxy = await startProxy(t, { upstream, config });
    const call = (user) =>
      restClient(proxy, { headers: { 'x-user': user } }).call('height', { why: 'limited' });
    for (const reply of [await call('a'), await call('a')]) {
      assert.deepEqual([reply.status, reply.envelope.error.code], [status, status]);
      const seconds = Number(reply.headers['retry-after']);
      assert.ok(seconds > 40 && seconds <= 60, `Retry-After: ${seconds}`);
    }
    assert.deepEqual([refusals, await sentCount(proxy, 'height')], [1, 1]);
    assert.equal((await call('b')).envelope.data, 7);
  });
}

test('calls go on once Retry-After has passed', async (t) => {
  let refusals = 0;
  const intercept = (request, response, body) =>
    body.includes('tools/call') &&
    refusals++ === 0 &&
    response.writeHead(429, { 'retry-after': '1' }).end();
  const upstream = await httpUpstream(t, { tools: { height: '7' }, intercept });
  const rest = restClient(await startProxy(t, { upstream }));
  assert.equal((await rest.call('height')).status, 429);
  await eventually(async () => (await rest.call('height')).status === 200);
});

// It never returns for this one name, so nothing is ever looked up.
const HANGING_RESOLVER = `#include <string.h>
#include <unistd.h>
int getaddrinfo(const char *name, const char *service, const void *hints, void *result) {
  (void)service, (void)hints, (void)result;
  write(2, "resolving\\n", 10);
  while (strcmp(name, "upstream.invalid") == 0) pause();
  return -2;
}`;

test('a lookup that hangs does not block the loop when it is given up', async (t) => {
  const dir = tempDir(t);
  const [source, library] = [join(dir, 'resolver.c'), join(dir, 'resolver.so')];
  writeFileSync(source, HANGING_RESOLVER);
  assert.equal((await run(['cc', '-shared', '-fPIC', '-o', library, source])).status, 0);
  const proxy = await startProxy(t, {
    config: '[upstream]\nurl = http://upstream.invalid/mcp\n',
    env: { LD_PRELOAD: library, ASAN_OPTIONS: 'verify_asan_link_order=0', no_proxy: '*' },
    listen: `unix:${join(dir, 'proxy.sock')}`,
    ready: false,
  });
  await proxy.log.next(/^resolving/);
  await proxy.log.next(/^resolving/); // The first was given up for the next dialect.
  assert.equal((await send(proxy, { method: 'GET', path: '/healthz' })).status, 200);
});
