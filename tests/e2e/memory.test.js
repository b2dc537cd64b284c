// max_memory, and clients that read slowly or not at all. tests/bench measures the process's size.
import assert from 'node:assert/strict';
import { connect } from 'node:net';
import { test } from 'node:test';
import { setTimeout as delay } from 'node:timers/promises';
import {
  defer,
  envelopeOf,
  eventually,
  HOLD,
  httpUpstream,
  legacyClient,
  modernClient,
  raw,
  rawSocket,
  restClient,
  restUpstream,
  rpc,
  send,
  splitReply,
  startProxy,
  stdioUpstream,
} from './support/index.js';

const MB = 1 << 20;
const LIMITED = '[server]\nmax_memory = 16M\n[endpoint height]\nttl = 1m\n';
const textOf = (bytes) => JSON.stringify(['x'.repeat(bytes)]);

const head = (path, length = 0) =>
  `POST ${path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n` +
  (length < 0 ? 'Transfer-Encoding: chunked\r\n\r\n' : `Content-Length: ${length}\r\n\r\n`);

async function held(proxy) {
  const { text } = await send(proxy, { path: '/metrics' });
  return Number(/^ergo_mcp_proxy_client_memory_bytes (\d+)/m.exec(text)[1]);
}

async function answered(proxy) {
  const { text } = await send(proxy, { path: '/metrics' });
  return Number(/^ergo_mcp_proxy_calls_total\{endpoint="large",outcome="bypass"\} (\d+)/m.exec(text)?.[1]);
}

function assertRefused({ status, headers, json }) {
  assert.deepEqual([status, headers['retry-after']], [503, '1']);
  assert.match(json.error.message, /max_memory/);
}

async function stalled(t, proxy, request) {
  const socket = await rawSocket(t, proxy);
  socket.pause();
  await socket.write(request);
  return socket;
}

test('unfinished uploads fill max_memory; large ones then get 503, and small hits go on', async (t) => {
  const upstream = await stdioUpstream(t, {
    tools: { height: '7', size: ({ args }) => `${args.s.length}` },
  });
  const proxy = await startProxy(t, { upstream, config: LIMITED });
  const rest = restClient(proxy);
  const uploads = [];
  for (const count of [1, 2]) {
    uploads.push(await stalled(t, proxy, head('/size', 6 * MB) + ' '.repeat(6 * MB - 2)));
    await eventually(async () => (await held(proxy)) > count * 6 * MB - 2);
  }

  const announced = await rawSocket(t, proxy);
  await announced.write(head('/mcp', 6 * MB));
  assertRefused(await announced.replies.next());
  const chunked = await rawSocket(t, proxy);
  await chunked.write(`${head('/size', -1)}600000\r\n${' '.repeat(6 * MB)}`);
  assertRefused(await chunked.replies.next());
  await rest.call('height');
  assert.equal((await modernClient(proxy).call('height')).outcome, 'hit');

  for (const socket of uploads) socket.destroy();
  await eventually(async () => (await held(proxy)) < MB);
  assert.equal((await rest.call('size', { s: 'x'.repeat(6 * MB) })).envelope.data, 6 * MB);
});

test('uncached answers that nobody reads fill max_memory, and no more', async (t) => {
  const upstream = await stdioUpstream(t, { readOnly: true, tools: { large: HOLD, height: '7', small: '1' } });
  const proxy = await startProxy(t, { upstream, config: LIMITED.replace('16M', '32M') });
  const rest = restClient(proxy);
  const sockets = [];
  for (let i = 0; i < 8; i++) sockets.push(await stalled(t, proxy, head('/large')));
  const last = rest.call('large');
  const requests = [];
  while (requests.length < 9) requests.push(await upstream.held());
  for (const [index, request] of requests.entries()) {
    request.answer(textOf(6 * MB));
    if (index < 2) await eventually(async () => (await answered(proxy)) > index); // Two answers are held, whatever is dropped.
  }

  assertRefused(await last);
  assert.match((await last).json.error.message, /tool has run/);
  assert.equal((await rest.call('small')).status, 200);
  await eventually(async () => (await held(proxy)) < 32 * MB);

  for (const socket of sockets) socket.destroy();
  await eventually(async () => (await held(proxy)) < MB);
  const again = rest.call('large');
  (await upstream.held()).answer(textOf(6 * MB));
  assert.equal((await again).envelope.data[0].length, 6 * MB);
});

test('an answer larger than max_memory is served when it is the only one', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { large: textOf(3 * MB) } });
  const proxy = await startProxy(t, { upstream, config: '[server]\nmax_memory = 1M' });
  assert.equal((await modernClient(proxy).call('large')).envelope.data[0].length, 3 * MB);
});

test('a batch stops growing at max_memory', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { height: textOf(MB) } });
  const proxy = await startProxy(t, { upstream, config: LIMITED });
  const client = await legacyClient(proxy, { revision: '2025-03-26' });
  await client.call('height');
  await stalled(t, proxy, head('/height', 4 * MB) + ' '.repeat(3 * MB));
  await eventually(async () => (await held(proxy)) > 3 * MB);
  const call = (_, id) => rpc({ id, method: 'tools/call', params: { name: 'height' } });
  const { json } = await client.post(`[${Array.from({ length: 20 }, call)}]`);
  const refused = json.filter(({ error }) => /max_memory/.test(error?.message));
  assert.equal(json.length, 20);
  assert.ok(refused.length >= 12 && refused.length < 20, `${refused.length} were refused`);
});

test('a slow reader gets its answer; one that has stopped is cut off, and logged', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { height: textOf(8 * MB) } });
  const config = '[server]\nrequest_timeout = 2s\n[endpoint height]\nttl = 1m';
  const proxy = await startProxy(t, { upstream, config });
  await restClient(proxy).call('height');
  await stalled(t, proxy, head('/height'));

  // At this pace the socket's buffer drains too slowly to take more within request_timeout.
  const slow = connect(proxy.port, '127.0.0.1');
  defer(t, () => slow.destroy());
  slow.write(head('/height').replace('\r\n', '\r\nConnection: close\r\n'));
  const chunks = [];
  const slowUntil = Date.now() + 4000;
  for await (const chunk of slow) {
    chunks.push(chunk);
    if (Date.now() < slowUntil) await delay(chunk.length / 400);
  }
  assert.equal(splitReply(Buffer.concat(chunks))[0].json.data[0].length, 8 * MB);
  await proxy.log.next(/^warning: cut off 1 client that stopped reading .* bytes unsent/);
});

test('large requests are answered like small ones', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { size: ({ args }) => `${args.a.length}` } });
  const proxy = await startProxy(t, { upstream, config: '[endpoint size]\nttl = 1m' });
  const a = Array.from({ length: 100_000 }, (_, i) => ({ z: i, b: 1 }));
  const [rest, client] = [restClient(proxy), modernClient(proxy)];
  assert.equal((await client.call('size', { a, b: 1 })).envelope.data, a.length);
  assert.match((await rest.call('size', { b: 1, a })).headers['cache-status'], /hit/);

  const broken = JSON.stringify({ a }).slice(0, -1);
  assert.equal((await rest.call('size', broken)).status, 400);
  assert.equal((await client.post(broken)).json.error.code, -32700);
  for (const pending of [rest.call('size', { a }), client.call('size', { a })]) {
    await pending.sent;
    pending.abort();
  }
  assert.equal((await rest.call('size', { a })).envelope.data, a.length);
});

test('large arguments reach each kind of upstream whole, with their digits', async (t) => {
  const args = `{"n":18446744073709551617,"s":"${'x'.repeat(100_000)}"}`;
  const spaced = args.replace(',', ',\n ');
  const tools = { echo: (request) => `${request.raw.includes(args)}` };
  for (const start of [stdioUpstream, httpUpstream, restUpstream]) {
    const proxy = await startProxy(t, { upstream: await start(t, { tools }) });
    assert.equal((await restClient(proxy).call('echo', spaced)).envelope.data, true);
    assert.equal((await modernClient(proxy).call('echo', raw(spaced))).envelope.data, true);
  }
});

test('large arguments arrive whole from a batch, and from a body joined with a query', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { echo: ({ args }) => JSON.stringify(args) } });
  const proxy = await startProxy(t, { upstream });
  const args = { text: 'x'.repeat(100_000) };
  const joined = await restClient(proxy).call('echo', args, { query: { more: 'y' } });
  assert.deepEqual(joined.envelope.data, { ...args, more: 'y' });

  const client = await legacyClient(proxy, { revision: '2025-03-26' });
  const call = () => client.compose('tools/call', { name: 'echo', arguments: args }).body;
  const { json } = await client.post(`[${call()},${call()}]`);
  assert.deepEqual(
    json.map(({ result }) => envelopeOf(result).data),
    [args, args],
  );
});
