// Writes store.json.gz: the files of a store of version 0.1, and the cursors that were given for it.
// Run it with a build of commit aa416e8:  PROXY=BINARY node tests/e2e/format-2/make.js
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { endianness } from 'node:os';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { modernClient, scoped, startProxy, stdioUpstream } from '../support/index.js';
import { CONFIG, upstreamOf } from './scene.js';

await scoped(async (t) => {
  const upstream = await stdioUpstream(t, upstreamOf('old'));
  const proxy = await startProxy(t, { upstream, config: CONFIG, defaults: true });
  const client = modernClient(proxy);
  const cursorOf = async (options) =>
    (await client.call('get_rows', {}, { options })).envelope.meta.omitted[0].cursor;

  const names = 'tip table report chart typed plain reading release quota'.split(' ');
  for (const name of names) await client.call(`get_${name}`);
  for (const n of [1, 2]) await client.call('get_block', { n });
  const cursors = {
    replaced: await cursorOf({}),
    current: await cursorOf({ refresh: true }),
    selected: await cursorOf({ query: '[*]' }),
  };
  await client.call('get_note', { n: 'before' });
  await proxy.restart(); // so that the note is stored before the write invalidates it
  await client.call('set_note');
  await client.call('get_note', { n: 'after' });
  await proxy.stop();

  const read = (name) => readFileSync(join(proxy.cacheDir, name));
  assert.equal(read('store.format').toString(), 'ergo-mcp-proxy store 2\n');
  const kept = ['data.mdb', 'store.format', 'store.secret'];
  const files = Object.fromEntries(kept.map((name) => [name, read(name).toString('base64')]));
  const store = { endianness: endianness(), cursors, files };
  writeFileSync(new URL('store.json.gz', import.meta.url), gzipSync(JSON.stringify(store)));
});
