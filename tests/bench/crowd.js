// The section on max_memory: clients that hold memory and never let go, and one large request.
import { setTimeout as delay } from 'node:timers/promises';
import assert from 'node:assert/strict';
import { defer, rawSocket, scoped, send } from '../e2e/support/index.js';
import { Connection, httpText } from './connection.js';
import { FIRST, KB, MB, rowsFor } from './document.js';
import { quantile } from './load.js';
import { BOTH_CORES, LOAD_CORE, memoryBytes, pinSelf, untilIdle } from './machine.js';
import { count, ratioRow, under, valueRow } from './report.js';
import { hitLeg, startSubject } from './subject.js';

const CLIENTS = 300;
const LIMIT_MB = 128;
const LARGE = { key: FIRST, rows: rowsFor(4 * MB) };

// What each client sends before it falls silent.
const CROWDS = {
  'an unfinished 7 MB upload': (proxy) =>
    httpText(proxy, { ...proxy.faces.rest.request('live', {}), body: ' '.repeat(7 * MB - 1) }, 7 * MB),
  'an uncached 4 MB answer': (proxy) => httpText(proxy, proxy.faces.rest.request('live', LARGE)),
  'another view of a cached 4 MB answer': (proxy) =>
    httpText(proxy, proxy.faces.rest.request('large?_model_type=gpt-4o', LARGE)),
};

async function peakFor(t, makeRequest) {
  const server = `max_memory = ${LIMIT_MB}M`;
  const proxy = await startSubject(t, { server, cores: BOTH_CORES, upstreamCores: BOTH_CORES });
  const { request, check } = await hitLeg(proxy, proxy.faces.modern, 5 * KB);
  await send(proxy, proxy.faces.rest.request('large', LARGE));
  const bytes = Buffer.from(makeRequest(proxy));
  for (let i = 0; i < CLIENTS; i++) {
    const socket = await rawSocket(t, proxy);
    socket.pause();
    socket.write(bytes);
  }
  await delay(1000);
  await untilIdle(proxy.pid);
  check(await send(proxy, request(FIRST, FIRST)), FIRST, FIRST);
  return memoryBytes(proxy.pid, 'VmHWM');
}

// The longest that a hit waits while a request of many small members is read and passed on.
async function longestWait(proxy, hit, face, key) {
  const filler = Array.from({ length: 400_000 }, (_, i) => ({ z: i, a: 1 }));
  const large = face.request('stored', { key, rows: 1, filler }, key);
  const [connection, body] = [new Connection(proxy), Buffer.from(large.body)];
  let [longest, reply] = [0];
  send(proxy, { ...large, body }).then((answer) => (reply = answer));
  while (!reply) longest = Math.max(longest, (await connection.exchange(hit)).ms);
  connection.close();
  assert.equal(face.read(reply, key).envelope.data.key, key);
  return longest;
}

export async function crowd(t, { rounds }) {
  pinSelf(BOTH_CORES);
  defer(t, () => pinSelf(LOAD_CORE));
  const rows = [];
  for (const [name, makeRequest] of Object.entries(CROWDS)) {
    const peak = await scoped((round) => peakFor(round, makeRequest));
    const work = `peak for ${CLIENTS} stalled clients, each with ${name}`;
    const inMb = (value) => `${count(value)} MB`;
    rows.push(ratioRow(work, peak / MB, 'max_memory', LIMIT_MB, inMb, under(2)));
  }

  const proxy = await startSubject(t, { cores: BOTH_CORES, upstreamCores: BOTH_CORES });
  const hit = (await hitLeg(proxy, proxy.faces.modern, 5 * KB)).request(FIRST, FIRST);
  let key = FIRST;
  for (const [face, name] of Object.entries({ modern: 'MCP', rest: 'REST' })) {
    const waits = [];
    while (waits.length < rounds) waits.push(await longestWait(proxy, hit, proxy.faces[face], ++key));
    const work = `longest wait of a hit during a 7.5 MB ${name} request`;
    rows.push(valueRow(work, quantile(waits, 0.5), under(50, ' ms')));
  }
  return rows;
}
