// Views that are made once, and large entries that are read on the worker pool.
import assert from 'node:assert/strict';
import { closeSync, openSync, readFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { modernClient, restClient, startProxy, stdioUpstream } from './support/index.js';

const table = (edition, length = 20_000) =>
  Array.from({ length }, (_, n) => ({ serial_number: n, owner: `owner ${n} of ${edition}` }));

async function start(t, config = '') {
  let editions = 0;
  const tools = { table: () => JSON.stringify(table(`edition ${++editions}`)) };
  const upstream = await stdioUpstream(t, { readOnly: true, tools });
  const proxy = await startProxy(t, { upstream, config: `${config}[endpoint *]\nttl = 1h\n` });
  return { upstream, proxy, rest: restClient(proxy) };
}

test('callers who want one view share it, so a small max_memory refuses none', async (t) => {
  const { upstream, rest } = await start(t, '[server]\nmax_memory = 24M\n');
  await rest.call('table');
  const query = { _model_type: 'gpt-4o' };
  const replies = await Promise.all(Array.from({ length: 40 }, () => rest.call('table', {}, { query })));
  assert.deepEqual(new Set(replies.map(({ status }) => status)), new Set([200]));
  assert.equal(new Set(replies.map(({ text }) => text)).size, 1);
  assert.equal(upstream.calls().length, 1);
});

test('each caller gets its own view, of the current answer', async (t) => {
  const { proxy } = await start(t);
  const client = modernClient(proxy);
  const views = [
    { max_tokens: 1000 },
    { max_tokens: 2000 },
    { max_tokens: 2000, model_type: 'llama' },
    { max_tokens: 2000, format: 'compact' },
    { max_tokens: 2000, format: 'markdown' },
    { format: 'markdown' },
  ];
  const textOf = async (options) =>
    (await client.call('table', {}, { options })).result.content[0].text;
  const first = await Promise.all(views.map(textOf));
  assert.equal(new Set(first).size, views.length);
  // By the last round, the large view has moved to a file.
  for (let round = 0; round < 4; round++)
    assert.deepEqual(await Promise.all(views.map(textOf)), first);

  await textOf({ refresh: true });
  for (const text of await Promise.all(views.map(textOf))) assert.match(text, /of edition 2/);
});

test('damage that the pool finds in a large entry makes the call a miss', async (t) => {
  const { proxy, rest } = await start(t);
  await rest.call('table');
  await proxy.stored();
  const path = join(proxy.cacheDir, 'data.mdb');
  const file = openSync(path, 'r+');
  writeSync(file, 'thief', readFileSync(path).indexOf('owner 12345 of'));
  closeSync(file);

  const replies = await Promise.all([rest.call('table'), rest.call('table')]);
  for (const { envelope } of replies) assert.match(envelope.data[12345].owner, /^owner .* [23]$/);
  await proxy.log.next(/checksum/);
});

test('large hits go on while reloads resize the store', async (t) => {
  const { proxy, rest } = await start(t);
  for (let key = 0; key < 4; key++) await rest.call('table', { key });
  for (let key = 0; key < 4; key++) {
    const hit = rest.call('table', { key });
    await proxy.reload(`[cache]\nmax_size = ${300 + key}M\n[endpoint *]\nttl = 1h\n`);
    assert.deepEqual((await hit).envelope.data, table(`edition ${key + 1}`));
  }
});
