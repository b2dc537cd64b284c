// An entry holds its answer once, and gives every caller the same from it.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { test } from 'node:test';
import {
  modernClient,
  restClient,
  startProxy,
  stdioUpstream,
  textResult,
} from './support/index.js';

const hash = (n) => createHash('sha256').update(String(n)).digest('hex');
const ROWS = {
  hashes: (n) => ({ id: hash(n), height: 1_000_000 + n * 37, spent: n % 3 === 0 }),
  words: (n) => ({ a: hash(n).slice(0, 3), b: `k${n}`, c: ['x', 'y', 'z'][n % 3] }),
};

function dataOf({ kind, size }) {
  const count = Math.round(size / JSON.stringify(ROWS[kind](50)).length);
  return { rows: Array.from({ length: count }, (_, n) => ROWS[kind](n)) };
}

const TOOLS = {
  get_plain: ({ args }) => JSON.stringify(dataOf(args)),
  get_typed: ({ args }) => textResult(JSON.stringify(dataOf(args)), { structuredContent: dataOf(args) }),
};
const definitions = { get_typed: { outputSchema: { type: 'object' } } };
const entriesOf = async (proxy) => JSON.parse((await proxy.cache('list', '--json')).stdout);

for (const format of ['json', 'compact', 'markdown']) {
  test(`an entry takes at most 1.5 times the server's text (${format})`, async (t) => {
    const upstream = await stdioUpstream(t, { tools: TOOLS, definitions });
    const config = `[endpoint get_*]\nttl = 1h\nformat = ${format}`;
    const proxy = await startProxy(t, { upstream, config, defaults: true });
    const [mcp, rest] = [modernClient(proxy), restClient(proxy)];
    const sizes = new Map();
    for (const name of Object.keys(TOOLS)) {
      for (const [kind, size] of Object.keys(ROWS).flatMap((k) => [[k, 5000], [k, 80_000]])) {
        for (const first of ['mcp', 'rest']) {
          const args = { kind, size, first };
          if (first === 'rest') await rest.call(name, args);
          const { result } = await mcp.call(name, args);
          sizes.set(result._meta['ergo-mcp-proxy/key'], JSON.stringify(dataOf(args)).length);
          await proxy.stored();

          const hit = (await mcp.call(name, args)).result;
          assert.deepEqual(hit.content[0], result.content[0]);
          const { envelope } = await rest.call(name, args, { query: '_format=json' });
          assert.deepEqual(envelope.data, dataOf(args));
        }
      }
    }
    assert.equal(upstream.calls().length, sizes.size);
    const multiples = (await entriesOf(proxy)).map(({ key, bytes }) => bytes / sizes.get(key.slice(0, 12)));
    t.diagnostic(multiples.map((multiple) => multiple.toFixed(2)).join(' '));
    assert.ok(Math.max(...multiples) <= 1.5, String(multiples));
  });
}
