// The proxy as the benchmark runs it, and the requests that it is sent.
import assert from 'node:assert/strict';
import {
  envelopeOf,
  eventually,
  legacyClient,
  modernClient,
  outcomeOf,
  repoPath,
  send,
  startProxy,
} from '../e2e/support/index.js';
import { documentData, FIRST } from './document.js';
import { LOAD_CORE, pinned, SERVER_CORE } from './machine.js';

const API_KEY = 'a-key-for-the-benchmark-32-bytes';
const headers = { authorization: `Bearer ${API_KEY}` };

// Every feature that proxy.conf.example uses, and a named client. The budget is counted against but
// never cuts, and the rate is never reached. No watch vouches for `stored`, so its hits carry a note.
const CONFIG = String.raw`
[cache]
max_size = 4G

[client bench]
api_key = ${API_KEY}
allow = stored large live tally
rate = 1000000/s

[watch tip]
endpoint = height
query = blockHeight
every = 5s
health = on

[endpoint *]
scope = shared
writes = off

[endpoint stored large live]
error_match = \A(Error\b|Failed to )
error_match = "analysis":\s*\{\s*"error":\s*"
max_tokens = 100000000

[endpoint stored large]
ttl = 1h
stale_while_revalidate = 30s
stale_if_error = 1h
not_found_ttl = 10s
no_cache_match = "total":\s*0\b|"found":\s*false

[endpoint large]
invalidate_on = tip

[endpoint stored]
keep_warm = 3
path = /documents/stored
`;

export const upstreamArgv = (cores) => [
  ...pinned(cores),
  process.execPath,
  repoPath('tests/bench/upstream.js'),
];

// A face makes requests, and finds the data in a reply after checking what surrounds it.
export function mcpFace(client) {
  return {
    request: (name, args, id) => ({
      path: '/mcp',
      ...client.compose('tools/call', { name, arguments: args }, { id }),
    }),
    read(reply, id) {
      const message = reply.json ?? reply.events.at(-1);
      assert.equal(message.id, id);
      return { envelope: envelopeOf(message.result), hit: outcomeOf(message.result) === 'hit' };
    },
  };
}

const restFace = {
  request: (name, args) => ({ path: `/${name}`, headers, body: JSON.stringify(args) }),
  read: ({ json, headers }) => ({ envelope: json, hit: /;\s*hit\b/.test(headers['cache-status']) }),
};

// `server` is further lines for [server], or further sections. With a `certificate`, the proxy speaks TLS.
export async function startSubject(t, { cores = SERVER_CORE, upstreamCores = LOAD_CORE, server = '', certificate, binary } = {}) {
  const config = `${certificate?.config ?? ''}[server]\nmax_connections = 12000\n${server}\n${CONFIG}`;
  const upstream = { args: ['--', ...upstreamArgv(upstreamCores)] };
  const proxy = await startProxy(t, { config, defaults: true, binary, wrapper: pinned(cores), upstream });
  if (certificate) proxy.url = proxy.url.replace('http:', 'https:');
  const modern = modernClient(proxy, { headers });
  const tally = async () => (await modern.call('tally')).envelope.data;
  // The watch's first answer may count as a change, and must not end entries later on.
  await eventually(async () => (await tally()).polls > 0);
  return Object.assign(proxy, {
    client: modern,
    faces: { modern: mcpFace(modern), legacy: mcpFace(await legacyClient(proxy, { headers })), rest: restFace },
    pids: () => [proxy.pid],
    upstreamCalls: async () => (await tally()).documents,
  });
}

// The document in a compact envelope, with its table expanded as docs/budgets.md describes.
export function dataOf({ data }) {
  const { $columns: columns, $rows: rows } = data.boxes;
  if (!columns) return data;
  const members = (cells) => columns.map((column) => (typeof column === 'string' ? { [column]: cells.shift() } : column));
  return { ...data, boxes: rows.map((row) => Object.assign({}, ...members([...row]))) };
}

// How many rows make a reply of this size on this face.
async function rowsForReply(proxy, face, bytes) {
  const size = async (rows) =>
    (await send(proxy, face.request('live', { key: FIRST, rows }, FIRST))).text.length;
  const [small, large] = [await size(10), await size(310)];
  return Math.round(10 + ((bytes - small) * 300) / (large - small));
}

// A leg (see load.js) of hits with replies of about `bytes`. The first key is stored.
export async function hitLeg(proxy, face, bytes) {
  const rows = await rowsForReply(proxy, face, bytes);
  const request = (id, key) => face.request('stored', { key, rows }, id);
  const { boxes } = documentData({ rows });
  function check(reply, id, key) {
    const { envelope, hit } = face.read(reply, id);
    assert.ok(hit, 'a reply was not a hit');
    assert.equal(JSON.stringify(dataOf(envelope)), JSON.stringify({ key, boxes }));
  }
  await send(proxy, request(FIRST, FIRST));
  return { server: proxy, request, check };
}
