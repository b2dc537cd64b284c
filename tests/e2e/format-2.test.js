// A store that version 0.1 wrote (see format-2/make.js) opens whole, under the same file.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { endianness } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { gunzipSync } from 'node:zlib';
import { CONFIG, IMAGE, PLAIN, ROWS, upstreamOf } from './format-2/scene.js';
import { modernClient, restClient, startProxy, stdioUpstream, tempDir } from './support/index.js';

const STORE = JSON.parse(
  gunzipSync(readFileSync(new URL('format-2/store.json.gz', import.meta.url))),
);
const skip = endianness() !== STORE.endianness && 'LMDB files are in the byte order of their writer';
const JSON_FORMAT = { options: { format: 'json' } };

async function open(t) {
  const cacheDir = tempDir(t);
  for (const [name, bytes] of Object.entries(STORE.files))
    writeFileSync(join(cacheDir, name), bytes, { encoding: 'base64', mode: 0o600 });
  const upstream = await stdioUpstream(t, upstreamOf('new'));
  const proxy = await startProxy(t, { upstream, cacheDir, config: CONFIG, defaults: true });
  return { proxy, mcp: modernClient(proxy), rest: restClient(proxy) };
}

test('its entries are hits, in every format and over REST', { skip }, async (t) => {
  const { mcp, rest } = await open(t);
  const calls = [['get_block', { n: 1 }], ['get_note', { n: 'after' }], ['get_tip'], ['get_table']];
  for (const [name, args] of [...calls, ['get_report'], ['get_chart'], ['get_typed']]) {
    for (const format of [undefined, 'json', 'compact', 'markdown', 'raw']) {
      const { outcome, result } = await mcp.call(name, args, { options: { format } });
      assert.equal(outcome, 'hit', `${name} in ${format}`);
      assert.match(result.content[0].text, /old/);
    }
    const { envelope } = await rest.call(name, args, { query: '_format=json' });
    assert.equal(envelope.data.era, 'old');
  }
  assert.deepEqual((await mcp.call('get_chart')).result.content[1], IMAGE);
  assert.equal((await mcp.call('get_typed')).result.structuredContent.era, 'old');
  const plain = await mcp.call('get_plain');
  assert.deepEqual([plain.outcome, plain.result.content], ['hit', PLAIN.content]);
  const whole = await rest.call('get_rows', {}, { query: '_max_tokens=0' });
  assert.deepEqual(whole.envelope.data, ROWS);
  assert.match(whole.headers['cache-status'], /; hit/);
  assert.equal((await mcp.call('get_note', { n: 'before' })).envelope.data.era, 'new');
});

test('its cursors read, also after a refresh and a restart', { skip }, async (t) => {
  const { proxy, mcp } = await open(t);
  for (let round = 0; round < 2; round++) {
    for (const cursor of Object.values(STORE.cursors)) {
      const { data } = (await modernClient(proxy).call('proxy_read_more', { cursor })).envelope;
      assert.ok(data[0].n > 0);
      assert.deepEqual(data, ROWS.slice(data[0].n, data[0].n + data.length));
    }
    if (round > 0) break;
    await mcp.call('get_rows', {}, { options: { refresh: true } });
    await proxy.restart();
  }
});

test("an answer that today's rules read differently is asked for again", { skip }, async (t) => {
  const { mcp } = await open(t);
  for (const name of ['get_release', 'get_quota']) {
    const { outcome, result } = await mcp.call(name);
    assert.equal(outcome, 'miss');
    assert.match(JSON.stringify(result.content), /new/);
  }
});

test('a tool that now keeps its results is asked again', { skip }, async (t) => {
  const { mcp } = await open(t);
  const { outcome, result } = await mcp.call('get_reading', {}, JSON_FORMAT);
  assert.deepEqual([outcome, result.structuredContent], ['miss', { era: 'new' }]);
});
