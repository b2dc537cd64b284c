// The sections that count replies for each second of the server's CPU time.
import assert from 'node:assert/strict';
import { closeSync, fsyncSync, openSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { send } from '../e2e/support/index.js';
import { Connection } from './connection.js';
import { documentData, FIRST, KB, MB, rowsFor } from './document.js';
import { CONNECTIONS, race } from './load.js';
import { untilIdle } from './machine.js';
import { atLeast, atMost, count, ratioRow } from './report.js';
import { startFloor, startNginx, startNpmProxy, startOrigin, startVarnish } from './rivals.js';
import { hitLeg, startSubject } from './subject.js';

const SIZES = [
  ['5 KB', 5 * KB, 1.3],
  ['60 KB', 60 * KB, 1],
  ['1 MB', MB, 1],
];
export const FACES = { modern: 'MCP 2026-07-28', legacy: 'MCP 2025-11-25', rest: 'REST' };

export const perSecond = (rate) => `${count(rate)} hits/CPU-s`;

// The same request and the same bytes in reply, from another server.
export async function rivalLeg(server, { request }, body) {
  const check = (reply) => assert.ok(reply.text === body, "a reply differs from the proxy's");
  check(await send(server, request(FIRST, FIRST)));
  return { server, request, check };
}

export async function hits(t, options) {
  const [proxy, origin] = [await startSubject(t), await startOrigin(t)];
  const varnish = await startVarnish(t, origin);
  const rows = [];
  for (const [size, bytes, goal] of SIZES) {
    const nginx = await startNginx(t, origin, bytes);
    for (const [face, faceName] of Object.entries(FACES)) {
      const ours = await hitLeg(proxy, proxy.faces[face], bytes);
      const body = (origin.body = (await send(proxy, ours.request(FIRST, FIRST))).text);
      const legs = { proxy: ours, nginx: await rivalLeg(nginx, ours, body) };
      // These two are for scale, and one face gives that.
      if (face === 'modern') {
        legs.Varnish = await rivalLeg(varnish, ours, body);
        legs['bare libuv'] = await rivalLeg(await startFloor(t, options.floor, body), ours, body);
      }
      const { proxy: rate, ...others } = await race(legs, options);
      for (const [name, other] of Object.entries(others)) {
        const target = name === 'nginx' ? atLeast(goal) : undefined;
        const row = ratioRow(`hit, ${size}, ${faceName}`, rate, name, other, perSecond, target);
        rows.push({ ...row, bars: { proxy: rate, [name]: other } });
      }
    }
  }
  return rows;
}

async function fill(proxy, { request }, keys) {
  let next = 0;
  await Promise.all(
    Array.from({ length: CONNECTIONS }, async () => {
      const connection = new Connection(proxy);
      while (next < keys) await connection.exchange(request(FIRST, FIRST + next++));
      connection.close();
    }),
  );
}

// Or the kernel would be writing the entries to disk during the rounds.
function flush(dir) {
  for (const name of readdirSync(dir, { recursive: true })) {
    const fd = openSync(join(dir, name));
    fsyncSync(fd);
    closeSync(fd);
  }
}

export async function spread(t, options) {
  const { entries } = options;
  const proxy = await startSubject(t);
  const single = await hitLeg(proxy, proxy.faces.modern, 5 * KB);
  await fill(proxy, single, entries);
  await untilIdle(proxy.pid);
  flush(proxy.cacheDir);
  // The single key's ids change too, so that wrk works as hard for both.
  const { many, one } = await race(
    { many: { ...single, keys: entries }, one: { ...single, keys: 1 } },
    options,
  );
  return [
    ratioRow(
      `hits over ${count(entries)} entries, 5 KB`,
      many,
      'one key',
      one,
      perSecond,
      atLeast(0.75),
    ),
  ];
}

export async function pass(t, options) {
  const [proxy, npm] = [await startSubject(t), await startNpmProxy(t)];
  const rows = rowsFor(3 * KB);
  const leg = (server, face, dataOf) => ({
    server,
    keys: 1000,
    passes: true,
    request: (id, key) => face.request('live', { key, rows }, id),
    check: (reply, id, key) =>
      assert.deepEqual(dataOf(face.read(reply, id).envelope), documentData({ key, rows })),
  });
  const rates = await race(
    {
      proxy: leg(proxy, proxy.faces.legacy, (envelope) => envelope.data),
      npm: leg(npm, npm.face, (data) => data),
    },
    options,
  );
  const cpu = (micros) => `${count(micros)} µs of CPU`;
  return [
    ratioRow(
      'call passed to a child, 3 KB',
      1e6 / rates.proxy,
      'npm mcp-proxy',
      1e6 / rates.npm,
      cpu,
      atMost(0.1),
    ),
  ];
}
