// Writes store.json.gz: the files of a store of format 1, and the cursors that were given for it.
// Run it with a build of commit e0edab6:  PROXY=BINARY node tests/e2e/format-1/make.js
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { endianness } from 'node:os';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { restClient, scoped, startProxy, stdioUpstream } from '../support/index.js';
import { CONFIG, toolsOf } from './scene.js';

await scoped(async (t) => {
  const upstream = await stdioUpstream(t, { tools: toolsOf('old') });
  const proxy = await startProxy(t, { upstream, config: CONFIG });
  const client = restClient(proxy);
  const cursorOf = async (query) =>
    (await client.call('get_rows', {}, { query })).envelope.meta.omitted[0].cursor;

  for (const name of ['get_tip', 'get_plain']) await client.call(name);
  for (const n of [1, 2]) await client.call('get_block', { n });
  const cursors = { replaced: await cursorOf(), current: await cursorOf('_refresh=true') };
  await client.call('get_note', { n: 'before' });
  await proxy.restart(); // so that the note is stored before the write invalidates it
  await client.call('set_note');
  await client.call('get_note', { n: 'after' });
  await proxy.stop();

  const read = (name) => readFileSync(join(proxy.cacheDir, name));
  assert.equal(read('store.format').toString(), 'ergo-mcp-proxy store 1\n');
  const names = ['data.mdb', 'store.format', 'store.secret'];
  const files = Object.fromEntries(names.map((name) => [name, read(name).toString('base64')]));
  const store = { endianness: endianness(), cursors, files };
  writeFileSync(new URL('store.json.gz', import.meta.url), gzipSync(JSON.stringify(store)));
});
