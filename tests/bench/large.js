// The sections on what large answers and many connections cost: latency for others, and memory.
import assert from 'node:assert/strict';
import { setTimeout as delay } from 'node:timers/promises';
import { defer, optional, run, scoped } from '../e2e/support/index.js';
import { Connection } from './connection.js';
import { FIRST, KB, MB, rowsFor } from './document.js';
import { CONNECTIONS, inTurns, medians, quantile } from './load.js';
import { BOTH_CORES, LOAD_CORE, memoryBytes, pinSelf, untilIdle } from './machine.js';
import { atMost, count, ratioRow, under, valueRow } from './report.js';
import { hitLeg, startSubject } from './subject.js';

const HIT_EVERY_MS = 2;
const IDLE_CONNECTIONS = 10_000;
const LARGE = { json: ['JSON', 30, 8], markdown: ['Markdown', 10, 20] };
// The compact format names the columns of a table once, so a reply is smaller than its answer.
const LEAST_SHARE = 0.7;
// How long an allocator may take to give memory back.
const RETURN_MS = 2000;

// curl reads the answer, because this process would be late for its other replies if it did.
async function fetchLarge(proxy, key, format) {
  const bytes = LARGE[format][1] * MB;
  const { path, headers, body } = proxy.faces.modern.request(
    'large',
    { key, rows: rowsFor(bytes, format), format },
    1,
  );
  const fields = Object.entries({ ...headers, 'content-type': 'application/json' });
  const { stdout, stderr } = await run([
    'curl',
    '-sS',
    '--noproxy',
    '*',
    '-o',
    '/dev/null',
    '-w',
    '%{http_code} %{size_download}',
    ...fields.flatMap((field) => ['-H', field.join(': ')]),
    '-d',
    body,
    proxy.url + path,
  ]);
  const [status, size] = stdout.split(' ').map(Number);
  assert.ok(status === 200 && size > bytes * LEAST_SHARE, `a large answer came as ${stdout} ${stderr}`);
}

async function assertStored(proxy, key, format) {
  const calls = await proxy.upstreamCalls();
  await fetchLarge(proxy, key, format);
  assert.equal(await proxy.upstreamCalls(), calls, 'a large answer was not stored');
}

// Hits leave on time whether or not earlier ones have been answered, so a stall counts in full.
async function p99During({ server, request, check }, work) {
  const connection = new Connection(server);
  const hit = request(FIRST, FIRST);
  await connection.exchange(hit);
  const pending = [];
  const timer = setInterval(() => pending.push(optional(connection.exchange(hit))), HIT_EVERY_MS);
  await work().finally(() => clearInterval(timer));
  const replies = await Promise.all(pending);
  connection.close();
  for (const reply of replies) check(reply, FIRST, FIRST);
  return quantile(
    replies.map((reply) => reply.ms),
    0.99,
  );
}

// → the measures of one proxy, for inTurns()
async function p99Measures(t, seconds, options) {
  const proxy = await startSubject(t, { cores: BOTH_CORES, upstreamCores: BOTH_CORES, ...options });
  const leg = await hitLeg(proxy, proxy.faces.modern, 5 * KB);
  let key = FIRST;
  await fetchLarge(proxy, key, 'json');

  async function oneAfterAnother() {
    const end = Date.now() + seconds * 1000;
    while (Date.now() < end) await fetchLarge(proxy, ++key, 'json');
  }
  return {
    async rest() {
      await untilIdle(proxy.pid);
      return p99During(leg, () => delay(seconds * 1000));
    },
    async busy() {
      const p99 = await p99During(leg, oneAfterAnother);
      await untilIdle(proxy.pid);
      await assertStored(proxy, key, 'json');
      assert.equal((await proxy.cache('purge', 'large')).status, 0);
      return p99;
    },
  };
}

// With $BASELINE, the path of another build, that is measured too.
export async function latency(t, { rounds, seconds }) {
  pinSelf(BOTH_CORES);
  defer(t, () => pinSelf(LOAD_CORE));
  const measures = await p99Measures(t, seconds);
  const binary = process.env.BASELINE;
  const server = '[endpoint stored large live]\nformat = compact';
  if (binary) measures.baseline = (await p99Measures(t, seconds, { binary, server })).busy;
  const { rest, busy, baseline } = await inTurns(rounds, measures);
  const ms = (value) => `${value.toFixed(2)} ms`;
  const row = (name, other, goal) => ratioRow('hit p99 while 30 MB answers are stored', busy, name, other, ms, goal);
  return [row('at rest', rest), ...(binary ? [row('baseline', baseline, atMost(0.5))] : [])];
}

const anonymous = (proxy) => memoryBytes(proxy.pid, 'RssAnon');

// Each connection has had one hit, and so has had the chance to keep buffers.
async function connectionCosts(t) {
  const proxy = await startSubject(t);
  const hit = (await hitLeg(proxy, proxy.faces.modern, 5 * KB)).request(FIRST, FIRST);
  await untilIdle(proxy.pid);
  const rest = anonymous(proxy);
  const connections = [];
  defer(t, () => connections.forEach((connection) => connection.close()));
  await Promise.all(
    Array.from({ length: CONNECTIONS }, async () => {
      while (connections.length < IDLE_CONNECTIONS) {
        connections.push(new Connection(proxy));
        await connections.at(-1).exchange(hit);
      }
    }),
  );
  const each = (anonymous(proxy) - rest) / IDLE_CONNECTIONS;
  assert.ok(
    connections.every((connection) => connection.open),
    'idle connections were closed',
  );
  return { rest, each };
}

// The kernel keeps a peak only for all resident memory, so mapped pages of the store count too.
async function answerCosts(t, format) {
  const proxy = await startSubject(t);
  const before = memoryBytes(proxy.pid, 'VmRSS');
  await fetchLarge(proxy, FIRST, format);
  await untilIdle(proxy.pid);
  const peak = memoryBytes(proxy.pid, 'VmHWM') - before;
  await delay(RETURN_MS);
  const after = anonymous(proxy);
  await assertStored(proxy, FIRST, format);
  return { peak, after };
}

// Memory is measured in a new process each round. → the median of each figure
async function inFreshProxies(rounds, measure) {
  const series = {};
  for (let round = 0; round < rounds; round++) {
    for (const [name, value] of Object.entries(await scoped(measure)))
      (series[name] ??= []).push(value);
  }
  return medians(series);
}

export async function memory(_, { rounds }) {
  const { rest, each } = await inFreshProxies(rounds, connectionCosts);
  const rows = [
    valueRow('anonymous memory at rest', rest / MB, under(4, ' MB')),
    valueRow(`for each of ${count(IDLE_CONNECTIONS)} idle connections`, each / KB, under(4, ' KB')),
  ];
  for (const [format, [name, megabytes, limit]] of Object.entries(LARGE)) {
    const { peak, after } = await inFreshProxies(rounds, (t) => answerCosts(t, format));
    const inMb = (value) => `${count(value)} MB`;
    rows.push(
      ratioRow(`peak for one ${name} answer`, peak / MB, 'its size', megabytes, inMb, under(limit)),
      valueRow(`anonymous memory after the ${name} answer`, after / MB, under(8, ' MB')),
    );
  }
  return rows;
}
