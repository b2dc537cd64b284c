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
import { fastMcpVersion, startFastMcp, startFloor, startNginx, startNpmProxy, startOrigin, startVarnish } from './rivals.js';
import { dataOf, hitLeg, startSubject } from './subject.js';

// Each size, with its targets beside nginx and beside the bare libuv server.
const SIZES = [
  ['5 KB', 5 * KB, 1.6, 0.8],
  ['60 KB', 60 * KB, 2],
  ['1 MB', MB, 1.1],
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
  for (const [size, bytes, goal, floorGoal] of SIZES) {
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
        const least = { nginx: goal, 'bare libuv': floorGoal }[name];
        const target = least && atLeast(least);
        const row = ratioRow(`hit, ${size}, ${faceName}`, rate, name, other, perSecond, target);
        rows.push({ ...row, bars: { proxy: rate, [name]: other } });
      }
    }
  }
  return rows;
}

// Both get the same answer from the same child, and each sends it in its own form.
export async function fastmcp(t, options) {
  const version = fastMcpVersion();
  if (version === undefined) {
    console.error('bench: skipped, since $FASTMCP_PYTHON, or else python3, has no fastmcp');
    return [];
  }
  const [proxy, rival] = [await startSubject(t), await startFastMcp(t)];
  const rows = rowsFor(5 * KB);
  async function leg(server, face, read) {
    const request = (id, key) => face.request('stored', { key, rows }, id);
    const check = (reply, id, key) => assert.deepEqual(read(face.read(reply, id).envelope), documentData({ key, rows }));
    await send(server, request(FIRST, FIRST));
    return { server, request, check, keys: 1 };
  }
  const rates = await race(
    { proxy: await leg(proxy, proxy.faces.legacy, dataOf), rival: await leg(rival, rival.face, (data) => data) },
    options,
  );
  return [ratioRow(`hit, 5 KB, ${FACES.legacy}`, rates.proxy, `FastMCP ${version}`, rates.rival, perSecond)];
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
  // The first read of each entry maps its pages, which is no part of a steady load.
  await fill(proxy, single, entries);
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
  const leg = (server, face, read) => ({
    server,
    keys: 1000,
    passes: true,
    request: (id, key) => face.request('live', { key, rows }, id),
    check: (reply, id, key) =>
      assert.deepEqual(read(face.read(reply, id).envelope), documentData({ key, rows })),
  });
  const rates = await race(
    {
      proxy: leg(proxy, proxy.faces.legacy, dataOf),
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
