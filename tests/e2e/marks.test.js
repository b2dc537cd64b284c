// An answer without an envelope still shows that it is stale or suspect.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  legacyClient,
  modernClient,
  restClient,
  startProxy,
  stdioUpstream,
  textResult,
} from './support/index.js';
import { officialClient } from './support/official.js';

const outputSchema = {
  type: 'object',
  properties: { total: { type: 'number' } },
  required: ['total'],
  additionalProperties: false,
};
const resultOf = (total) => textResult(`total ${total}`, { structuredContent: { total } });
const REFRESH = { options: { refresh: true } };

async function serve(t, mode) {
  const upstream = await stdioUpstream(t, {
    tools: { holders: resultOf(5) },
    definitions: { holders: { outputSchema } },
  });
  const config = `[endpoint holders]\nnormalize = ${mode}\nttl = 1h\nstale_if_error = 1h
    no_cache_match = total 0|"total":0`;
  const proxy = await startProxy(t, { upstream, config });
  await restClient(proxy).call('holders');
  await proxy.stored();
  upstream.tools.holders = resultOf(0);
  return { upstream, proxy };
}

for (const mode of ['auto', 'off']) {
  test(`with normalize = ${mode}, a last block tells the model of a suspect result`, async (t) => {
    const { upstream, proxy } = await serve(t, mode);
    for (const era of ['legacy', 'modern']) {
      const client = await officialClient(t, proxy, { era });
      await client.listTools(); // so that it validates
      const { content, structuredContent } = await client.call('holders', { other: 1 });
      assert.deepEqual([content.length, content[0].text, structuredContent], [2, 'total 0', { _proxy_note: content[1].text, total: 0 }]);
      assert.match(content[1].text, /ergo-mcp-proxy.*may be empty or incomplete/);
    }
    const client = await legacyClient(proxy);
    for (const content of [[], undefined]) {
      upstream.tools.holders = { structuredContent: [{ total: 0 }], content };
      const { result } = await client.call('holders', { other: 1 });
      assert.deepEqual(result.structuredContent, { _proxy_note: result.content[0].text, result: [{ total: 0 }] });
      assert.match(result.content[0].text, /may be empty/);
    }
  });

  test(`with normalize = ${mode}, a stale result says why it is`, async (t) => {
    const { proxy } = await serve(t, mode);
    const { result, headers } = await modernClient(proxy).call('holders', {}, REFRESH);
    assert.match(headers['cache-status'], /detail=stale-if-error/);
    assert.equal(result.content[0].text, 'total 5');
    assert.equal(result.content.length, mode === 'auto' ? 2 : 1);
  });
}

test('a raw answer stays exact, and a header marks it', async (t) => {
  const { proxy } = await serve(t, 'on');
  const raw = (args) => restClient(proxy).call('holders', args, { query: { _format: 'raw', _refresh: 1 } });
  const [stale, suspect] = [await raw({}), await raw({ other: 1 })];
  assert.deepEqual([stale.json, suspect.json], [resultOf(5), resultOf(0)]);
  assert.deepEqual(JSON.parse(stale.headers['envelope-meta']), { stale: true });
  assert.match(JSON.parse(suspect.headers['envelope-meta']).suspect, /may be empty/);
  const { result } = await modernClient(proxy).call('holders', { other: 1 }, { options: { format: 'raw' } });
  assert.equal(result.content.length, 1);
});

test('what a cursor reads of a suspect answer is suspect too', async (t) => {
  const rows = JSON.stringify({ partial: true, rows: Array.from({ length: 900 }, (_, i) => i) });
  const upstream = await stdioUpstream(t, { tools: { rows } });
  const config = '[endpoint rows]\nttl = 1h\nmax_tokens = 300\nno_cache_match = partial';
  const client = modernClient(await startProxy(t, { upstream, config }));
  let { envelope } = await client.call('rows');
  for (const [name, query] of [['proxy_read_more'], ['proxy_query', 'rows'], ['proxy_read_more']]) {
    ({ envelope } = await client.call(name, { cursor: envelope.meta.omitted[0].cursor, query }));
    assert.match(envelope.meta.suspect, /may be empty or incomplete/);
  }
});
