// The section on the longest turn of the loop, during the largest work that the default limits allow.
// turns.c measures it, as the CPU time of the loop's thread, so other load adds little to it.
import assert from 'node:assert/strict';
import { text } from 'node:stream/consumers';
import { legacyClient, listen, modernClient, scoped, send, startProxy, stdioClient } from '../e2e/support/index.js';
import { FIRST, KB, MB, rowsFor } from './document.js';
import { LOAD_CORE, untilIdle } from './machine.js';
import { count, under, valueRow } from './report.js';
import { answerChunks } from './server.js';
import { upstreamArgv } from './subject.js';

const [TOOLS, BATCH] = [2000, 1000];
const CONFIG = '[endpoint stored tool_*]\nttl = 1h\n';
const [ANSWER_ROWS, REQUEST_ROWS] = [rowsFor(27 * MB), 400_000]; // 30 MB and 7.5 MB on the wire

const child = (...flags) => ({ args: ['--', ...upstreamArgv(LOAD_CORE), ...flags] });

async function httpUpstream(t, type) {
  const { port } = await listen(t, async (request, response) => {
    const chunks = request.method === 'POST' ? answerChunks(await text(request)) : [];
    if (chunks.length === 0) return response.writeHead(request.method === 'POST' ? 202 : 405).end();
    response.setHeader('content-type', type);
    for (const chunk of type === 'text/event-stream' ? ['data: ', ...chunks, '\n'] : chunks) response.write(chunk);
    response.end();
  });
  return { args: ['--url', `http://127.0.0.1:${port}/mcp`] };
}

let nextKey = FIRST;

async function call(client, args) {
  const { envelope, text: reply } = await client.call('stored', args);
  assert.equal(envelope?.data.key, args.key, reply.slice(0, 500));
}

async function largeAnswer(client) {
  const args = { key: nextKey++, rows: ANSWER_ROWS };
  await call(client, args);
  await call(client, args);
}

const largeRequest = (client) =>
  call(client, { key: nextKey++, rows: 1, filler: Array.from({ length: REQUEST_ROWS }, (_, z) => ({ z, a: 1 })) });

async function batch(proxy, args) {
  const client = await legacyClient(proxy, { revision: '2025-03-26' });
  await call(client, args);
  const bodies = Array.from({ length: BATCH }, () => client.compose('tools/call', { name: 'stored', arguments: args }).body);
  const { json } = await client.post(`[${bodies}]`);
  assert.equal(json.filter(({ result }) => result?.isError === false).length, BATCH);
}

async function listTools(proxy) {
  for (const client of [modernClient(proxy), await legacyClient(proxy)])
    assert.ok((await client.listTools()).length > TOOLS);
}

const get = (path) => async (proxy) => assert.equal((await send(proxy, { path })).status, 200);

async function callEachTool(proxy) {
  const client = modernClient(proxy);
  for (let i = 0; i < TOOLS; i++) await client.call(`tool_${i}`, { key: FIRST, rows: 1 });
}

const overHttp = (work) => (proxy) => work(modernClient(proxy));
const overStdio = (work) => async (proxy) => work((proxy.client ??= await stdioClient(proxy, { era: 'modern' })));

// Each is a way to start the proxy, and the work that it is then given.
const SETUPS = [
  {
    work: {
      'a 30 MB answer from a child': overHttp(largeAnswer),
      'a 7.5 MB request': overHttp(largeRequest),
      [`a batch of ${count(BATCH)} hits of 20 KB`]: (proxy) => batch(proxy, { key: FIRST, rows: rowsFor(9 * KB) }),
      'a batch of 7 MB': (proxy) => batch(proxy, { key: FIRST, rows: 1, filler: Array(3500).fill(1) }),
    },
  },
  {
    stdio: true,
    work: { 'a 30 MB answer to a stdio client': overStdio(largeAnswer), 'a 7.5 MB request from a stdio client': overStdio(largeRequest) },
  },
  { upstream: (t) => httpUpstream(t, 'application/json'), work: { 'a 30 MB answer over HTTP': overHttp(largeAnswer) } },
  { upstream: (t) => httpUpstream(t, 'text/event-stream'), work: { 'a 30 MB answer in an event stream': overHttp(largeAnswer) } },
  {
    upstream: () => child(String(TOOLS)),
    prepare: callEachTool,
    work: {
      [`a list of ${count(TOOLS)} tools`]: listTools,
      'a reload with those tools': (proxy) => proxy.reload(CONFIG),
      '/openapi.json with those tools': get('/openapi.json'),
      '/metrics with those tools': get('/metrics'),
      '/status with those tools': get('/status'),
    },
  },
];

async function longestTurn(proxy, work) {
  const from = proxy.log.items.length;
  await work(proxy);
  await untilIdle(proxy.pid);
  const turns = proxy.log.items.slice(from).map((line) => Number(/^turn: (\d+)$/.exec(line)?.[1] ?? 0));
  return Math.max(0, ...turns) / 1000;
}

export async function stall(_, { turns }) {
  const rows = [];
  for (const { upstream = () => child(), stdio, prepare, work } of SETUPS) {
    await scoped(async (t) => {
      const proxy = await startProxy(t, { config: CONFIG, upstream: await upstream(t), stdio, env: { LD_PRELOAD: turns } });
      await proxy.log.next(/^turn: /);
      await prepare?.(proxy);
      for (const [name, run] of Object.entries(work))
        rows.push(valueRow(`longest turn: ${name}`, await longestTurn(proxy, run), under(10, ' ms')));
    });
  }
  return rows;
}
