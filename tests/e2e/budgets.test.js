// Budgets and proxy_read_more, through the faces.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  legacyClient,
  modernClient,
  restClient,
  startProxy,
  stdioUpstream,
} from './support/index.js';

const ledger = (edition) => ({
  edition,
  rows: Array.from({ length: 400 }, (_, n) => ({ n, owner: `owner ${n} of edition ${edition}` })),
  'notes/~': 'ünïcödé 😀 '.repeat(400),
  total: 400,
});

// Follows every cursor, and appends each run at its path.
async function rebuild(client, { data, meta }, budget) {
  assert.ok(meta.token_estimate <= budget);
  const root = { data };
  for (const { path, cursor } of meta.omitted ?? []) {
    const run = await rebuild(
      client,
      (await client.call('proxy_read_more', { cursor })).envelope,
      budget,
    );
    const names = `data${path}`
      .split('/')
      .map((name) => name.replaceAll('~1', '/').replaceAll('~0', '~'));
    const last = names.pop();
    const parent = names.reduce((value, name) => value[name], root);
    parent[last] = run.concat ? parent[last].concat(run) : { ...parent[last], ...run };
  }
  return root.data;
}

test('budgets', async (t) => {
  let editions = 0;
  const fresh = () => JSON.stringify(ledger(++editions));
  const upstream = await stdioUpstream(t, { tools: { cached: fresh, uncached: fresh } });
  const config = '[endpoint *]\nmax_tokens = 2000\n[endpoint cached]\nttl = 1h\n';
  const proxy = await startProxy(t, { upstream, config });
  const client = await legacyClient(proxy);

  await t.test('the first reply is a summary, and the tool to read on is listed', async () => {
    const { data, meta } = (await client.call('cached')).envelope;
    assert.deepEqual([data.edition, data.total, meta.is_truncated], [1, 400, true]);
    assert.equal((await client.listTools()).at(-1).name, 'proxy_read_more');
  });

  await t.test('another budget, model or format needs no upstream call', async () => {
    const view = (options) => modernClient(proxy).call('cached', {}, { options });
    assert.deepEqual((await view({ max_tokens: 0 })).envelope.data, ledger(1));
    const small = await view({ max_tokens: 700, model_type: 'gpt-4o-2024-08-06' });
    assert.deepEqual(await rebuild(client, small.envelope, 700), ledger(1));
    assert.match(
      (await view({ format: 'markdown' })).result.content[0].text,
      /^\| n \| owner \|$/m,
    );
    assert.match((await view({ max_tokens: 5 })).envelope.error.message, /minimum is \d+/);
    assert.match((await view({ model_type: 'hal' })).error.message, /claude.*gemini/);
    assert.equal(upstream.calls().length, 1);
  });

  await t.test('runs come from the first answer, after a refresh and a restart', async () => {
    const firsts = [await client.call('cached'), await client.call('uncached')];
    await client.call('cached', {}, { options: { refresh: true } });
    await proxy.restart();
    for (const { envelope } of firsts) {
      assert.deepEqual(await rebuild(client, envelope, 2000), ledger(envelope.data.edition));
    }
    assert.equal(upstream.calls().length, 3);
  });

  await t.test('a changed cursor is refused, and a purged one is gone', async () => {
    const [{ cursor }] = (await client.call('uncached')).envelope.meta.omitted;
    const status = async (text) =>
      (await restClient(proxy).call('proxy_read_more', { cursor: text })).status;
    assert.equal(await status(`${cursor[0] === 'A' ? 'B' : 'A'}${cursor.slice(1)}`), 400);
    await proxy.cache('purge');
    assert.equal(await status(cursor), 410);
  });

  await t.test("a hidden tool's cursors are gone", async () => {
    const [{ cursor }] = (await client.call('cached')).envelope.meta.omitted;
    await proxy.reload(`${config}hide = on\n`);
    assert.equal((await client.call('proxy_read_more', { cursor })).envelope.error.code, 410);
  });

  await t.test('a huge error is cut too', async () => {
    upstream.tools.uncached = `Error: ${'very '.repeat(9999)}bad`;
    const { success, meta } = (await client.call('uncached')).envelope;
    assert.deepEqual(
      [success, meta.is_truncated, meta.token_estimate <= 2000],
      [false, true, true],
    );
  });
});

test('an answer that could not be stored is cut without cursors, and says so', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { big: JSON.stringify(ledger(1)) } });
  const proxy = await startProxy(t, {
    upstream,
    config: '[endpoint *]\nmax_tokens = 2000\n',
    cacheDir: '/dev/null/cache',
  });
  const { omitted } = (await restClient(proxy).call('big')).envelope.meta;
  assert.ok(omitted.length > 0 && omitted.every((cut) => !cut.cursor));
  assert.match(JSON.stringify(omitted), /stored/);
});
