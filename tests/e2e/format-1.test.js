// A store that the first release wrote (see format-1/make.js) opens whole.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { endianness } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as delay } from 'node:timers/promises';
import { gunzipSync } from 'node:zlib';
import { CONFIG, PLAIN, ROWS, toolsOf } from './format-1/scene.js';
import {
  launch,
  modernClient,
  proxyCommand,
  restClient,
  runProxy,
  seeded,
  startProxy,
  stdioUpstream,
  tempDir,
} from './support/index.js';

const TRIALS = Number(process.env.TRIALS ?? 4);
const STORE = JSON.parse(
  gunzipSync(readFileSync(new URL('format-1/store.json.gz', import.meta.url))),
);
const skip = endianness() !== STORE.endianness && 'LMDB files are in the byte order of their writer';

async function unpack(t) {
  const cacheDir = tempDir(t);
  for (const [name, bytes] of Object.entries(STORE.files))
    writeFileSync(join(cacheDir, name), bytes, { encoding: 'base64', mode: 0o600 });
  return { cacheDir, config: CONFIG, upstream: await stdioUpstream(t, { tools: toolsOf('new') }) };
}

async function eraOf(proxy, name, args) {
  const { envelope, result } = await modernClient(proxy).call(name, args);
  assert.deepEqual(result.structuredContent, envelope);
  assert.deepEqual((await restClient(proxy).call(name, args)).envelope.data, envelope.data);
  return envelope.data.era;
}

async function assertCursorsRead(proxy) {
  for (const cursor of Object.values(STORE.cursors)) {
    const { data } = (await modernClient(proxy).call('proxy_read_more', { cursor })).envelope;
    assert.ok(data[0].n > 0);
    assert.deepEqual(data, ROWS.slice(data[0].n, data[0].n + data.length));
  }
}

async function assertWhole(proxy) {
  assert.equal(await eraOf(proxy, 'get_block', { n: 1 }), 'old');
  assert.equal(await eraOf(proxy, 'get_tip'), 'old');
  assert.equal(await eraOf(proxy, 'get_note', { n: 'after' }), 'old');
  assert.equal(await eraOf(proxy, 'get_note', { n: 'before' }), 'new');
  await assertCursorsRead(proxy);
}

test('its hits, invalidations and cursors hold', { skip }, async (t) => {
  const options = await unpack(t);
  const stats = async () =>
    JSON.parse((await runProxy(['cache', 'stats', '--json', '--cache-dir', options.cacheDir])).stdout);
  const before = await stats();
  assert.deepEqual([before.format_version, before.entries], [1, 7]);

  const proxy = await startProxy(t, options);
  await assertWhole(proxy);
  const plain = await modernClient(proxy).call('get_plain');
  assert.deepEqual([plain.outcome, plain.result.content], ['hit', PLAIN.content]);
  const whole = await modernClient(proxy).call('get_rows', {}, { options: { max_tokens: 0 } });
  assert.deepEqual([whole.outcome, whole.envelope.data], ['hit', ROWS]);

  // Replacing an old entry rewrites its frame, which its cursor must still read.
  await restClient(proxy).call('get_rows', {}, { query: '_refresh=true' });
  await restClient(proxy).call('set_note');
  await proxy.restart();
  await assertCursorsRead(proxy);
  assert.equal(await eraOf(proxy, 'get_note', { n: 'after' }), 'new');
  assert.equal(await eraOf(proxy, 'get_block', { n: 2 }), 'old');
  assert.equal((await stats()).format_version, 2);
});

test('raw asks the upstream again, once', { skip }, async (t) => {
  const options = await unpack(t);
  const proxy = await startProxy(t, options);
  for (const outcome of ['miss', 'hit']) {
    const reply = await modernClient(proxy).call('get_block', { n: 1 }, { options: { format: 'raw' } });
    assert.deepEqual([reply.outcome, reply.result.content[0].text], [outcome, '{"era":"new","n":1}']);
  }
  assert.equal(options.upstream.calls('get_block').length, 1);
});

test('a kill at any moment of the first start loses nothing', { skip }, async (t) => {
  const random = seeded(2);
  for (let trial = 0; trial < TRIALS; trial++) {
    const options = await unpack(t);
    const child = launch(t, proxyCommand(t, options));
    await delay(random(40));
    await child.kill('SIGKILL');
    const proxy = await startProxy(t, options);
    await assertWhole(proxy);
    await proxy.stop();
  }
});
