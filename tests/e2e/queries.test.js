// Queries through the proxy: proxy_query, the option, the endpoint key and watches.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { getEncoding } from 'js-tiktoken';
import {
  legacyClient,
  modernClient,
  restClient,
  runProxy,
  startProxy,
  stdioUpstream,
  tempDir,
} from './support/index.js';

const ROWS = Array.from({ length: 1000 }, (_, n) => ({ n, owner: `owner ${n}`, value: n * 3 }));
const LEDGER = { height: 7, rows: ROWS, note: 'é😀\n'.repeat(2000) };
const LOG = Array.from({ length: 3000 }, (_, n) => `12:00 job ${n + 1} is done`).join('\n');
const SUM = 'sum(rows[*].value)';

async function stage(t, config, tools = {}, more = {}) {
  const ledger = JSON.stringify(LEDGER);
  const upstream = await stdioUpstream(t, { tools: { ledger, log: LOG, ...tools }, ...more });
  const proxy = await startProxy(t, { upstream, config });
  const client = modernClient(proxy);
  const call = async (name, args, options) =>
    (await client.call(name, args ?? {}, { options })).envelope;
  return { upstream, proxy, client, call, rest: restClient(proxy) };
}

const cursorAt = (envelope, path) => envelope.meta.omitted.find((cut) => cut.path === path).cursor;

// The pages of a flat array, joined.
async function readAll(call, first, budget) {
  const all = [];
  for (let page = first; ; page = await call('proxy_read_more', { cursor: cursorAt(page, '') })) {
    assert.ok(page.meta.token_estimate <= budget);
    all.push(...page.data);
    if (!page.meta.is_truncated) return all;
  }
}

test('proxy_query and proxy_read_more', async (t) => {
  const { upstream, proxy, client, call, rest } = await stage(t, '[endpoint *]\nmax_tokens = 1000');
  const first = await call('ledger');
  const cursor = cursorAt(first, '/rows');
  const ask = (args) => call('proxy_query', { cursor, ...args });

  await t.test('both are listed, and described in under 300 tokens', async () => {
    const ours = (await client.listTools()).filter(({ name }) => name.startsWith('proxy_'));
    assert.deepEqual(ours.map(({ name }) => name).sort(), ['proxy_query', 'proxy_read_more']);
    assert.ok(getEncoding('o200k_base').encode(JSON.stringify(ours)).length < 300);
  });

  await t.test('any cursor leads to the whole data', async () => {
    const later = (await call('proxy_read_more', { cursor })).meta.omitted.at(-1).cursor;
    for (const any of [cursor, later, cursorAt(first, '/note')]) {
      assert.equal((await ask({ cursor: any, query: SUM, grep: null })).data, 1498500);
    }
    assert.equal((await rest.get('proxy_query', { cursor, query: 'height' })).envelope.data, 7);
  });

  await t.test('many callers each get their own result', async () => {
    const picks = Array.from({ length: 40 }, (_, n) => n % 20);
    const replies = await Promise.all(picks.map((n) => ask({ query: `rows[${n}:].n` })));
    const pages = await Promise.all(
      replies.map((reply) => call('proxy_read_more', { cursor: cursorAt(reply, ''), offset: 0 })),
    );
    assert.deepEqual(
      pages.map(({ data }) => data[0]),
      picks,
    );
  });

  await t.test('a result obeys the budget, pages, and can be queried in turn', async () => {
    const owners = await ask({ query: 'rows[*].owner', max_tokens: 600 });
    await proxy.restart();
    assert.deepEqual(
      await readAll(call, owners, 600),
      ROWS.map(({ owner }) => owner),
    );
    assert.equal((await ask({ cursor: cursorAt(owners, ''), query: '[-1]' })).data, 'owner 999');
  });

  await t.test('mistakes come with their position, and with what exists', async () => {
    const { data, meta } = await ask({ query: 'sum(rows[*].amount)' });
    assert.equal(data, 0);
    assert.match(meta.hint, /amount .* "n", "owner", "value"/);
    const { error } = await ask({ query: '@ | sum(row)' });
    assert.deepEqual([error.code, error.details], [400, { kind: 'invalid-type', position: 5 }]);
    assert.match(error.message, /"height", "rows", "note"/);
    assert.equal((await ask({ grep: '(' })).error.details.kind, 'syntax');
  });

  await t.test('grep gives numbered lines with context', async () => {
    const log = (await call('log')).meta.omitted[0].cursor;
    const { data } = await ask({ cursor: log, grep: 'job 2500 ', context: 1 });
    assert.match(data, /^\S*2499-.* 2499 is done\n\S*2500:.* 2500 is done\n\S*2501-[^\n]*$/);
  });

  await t.test('offset counts from the start of the value', async () => {
    const read = (args) => call('proxy_read_more', { cursor, ...args });
    assert.deepEqual((await read({ offset: 998 })).data, ROWS.slice(998));
    assert.deepEqual((await read({ offset: 0, max_tokens: 0 })).data, ROWS);
    assert.equal((await read({ cursor: cursorAt(first, '/note'), offset: 5998 })).data, '😀\n');
    assert.match((await read({ offset: 1000 })).error.message, /offset 1000 .* has 1000/);
  });

  await t.test('wrong arguments are refused by name', async () => {
    for (const [name, args, cause] of [
      ['proxy_read_more', { limit: 5 }, /no argument "limit"; it takes "cursor", "offset"/],
      ['proxy_read_more', { offset: -1 }, /"offset" must be a whole number/],
      ['proxy_query', {}, /either "query" .* or "grep"/],
      ['proxy_query', { query: '@', grep: 'a' }, /either "query" .* or "grep"/],
      ['proxy_query', { query: 5 }, /"query" must be a string/],
      ['proxy_query', { query: '@', cursor: 'x' }, /"cursor" must be/],
    ]) {
      const { error } = await call(name, { cursor, ...args });
      assert.equal(error.code, 400);
      assert.match(error.message, cause);
    }
  });

  await t.test('a costly query on a tiny answer does not hold up other calls', async () => {
    const order = [];
    const costly = client.call('proxy_query', {
      cursor,
      query: `height${'|[@,@]'.repeat(60)}|@==@`,
    });
    const refused = costly.then(({ envelope }) => order.push(envelope.error.details.kind));
    await proxy.settle(costly);
    await rest.get('/healthz');
    order.push('served');
    await refused;
    assert.deepEqual(order, ['served', 'limit']);
  });

  assert.equal(upstream.calls('ledger').length, 1);
});

test('the option query', async (t) => {
  const config = `[endpoint ledger own]\nttl = 1h\n[endpoint own]\nnormalize = off`;
  const tools = { own: '{"a": [1, 2]}', once: '{"a": 1}', broken: 'Error: the node is away' };
  const { upstream, proxy, client, call, rest } = await stage(t, config, tools);

  await t.test('selects on a miss and on a hit, from one stored answer', async () => {
    assert.equal((await call('ledger', {}, { query: SUM })).data, 1498500);
    const legacy = await legacyClient(proxy);
    const hit = await legacy.call('ledger', {}, { options: { query: 'rows[1]."n"' } });
    assert.deepEqual([hit.outcome, hit.envelope.data], ['hit', 1]);
    assert.deepEqual((await call('ledger')).data, LEDGER);
    assert.equal(upstream.calls('ledger').length, 1);
  });

  await t.test('gives each result its own ETag', async () => {
    const get = (_query, headers) => rest.get('ledger', { _query }, { headers });
    const { etag } = (await get('rows[1].n')).headers;
    assert.equal((await get('rows[1].n', { 'If-None-Match': etag })).status, 304);
    assert.equal((await get('rows[2].n', { 'If-None-Match': etag })).envelope.data, 2);
  });

  await t.test('works on a passthrough result, and leaves a failure as it is', async () => {
    const { envelope, result } = await client.call('own', {}, { options: { query: 'sum(a)' } });
    assert.deepEqual([envelope.data, result.content.length], [3, 1]);
    assert.equal((await client.call('own')).result.content[0].text, tools.own);
    assert.match((await call('broken', {}, { query: 'a' })).error.message, /the node is away/);
  });

  await t.test('does not run a tool for a bad query, nor lose an answer to one', async () => {
    const once = async (_query) => (await rest.call('once', {}, { query: { _query } })).envelope;
    assert.match((await once('a[')).error.message, /syntax at position 3/);
    assert.equal(upstream.calls('once').length, 0);
    const { cursor } = (await once('sum(a)')).error.details;
    assert.equal((await call('proxy_query', { cursor, query: 'a' })).data, 1);
  });
});

test('the endpoint keys query and description', async (t) => {
  const config = `[endpoint ledger odd]\nquery = {top: max(rows[*].value)}
    [endpoint ledger]\nnormalize = off\ndescription = The ledger's "top" value.`;
  const definitions = { ledger: { description: 'Old.', outputSchema: { type: 'object' } } };
  const { upstream, proxy, client, call, rest } = await stage(
    t,
    config,
    { odd: '{"a": 1}' },
    { definitions },
  );

  await t.test('the envelope says that it selected, and leads to the whole', async () => {
    const { data, meta } = await call('ledger');
    const { query, cursor } = meta.selected;
    assert.deepEqual([data, query], [{ top: 2997 }, '{top: max(rows[*].value)}']);
    assert.deepEqual((await call('proxy_read_more', { cursor })).data, LEDGER);
    assert.equal((await call('proxy_query', { cursor, query: 'height' })).data, 7);
    assert.equal(upstream.calls('ledger').length, 1);
    assert.equal((await call('ledger', {}, { query: 'height' })).data, 7);
    const page = await rest.call('ledger', {}, { query: { _format: 'markdown' } });
    assert.match(page.text, /\*\*Selected:\*\* .* cursor `/);
  });

  await t.test('an answer that the query cannot take comes whole', async () => {
    const { data, meta } = await call('odd');
    assert.deepEqual([data, meta.selected], [{ a: 1 }, undefined]);
    assert.match(meta.hint, /whole answer.*invalid-type/);
  });

  await t.test('lists show the description, and the tools that take the cursor', async () => {
    const tools = Object.fromEntries((await client.listTools()).map((tool) => [tool.name, tool]));
    const description = `The ledger's "top" value.`;
    assert.deepEqual([tools.ledger.description, tools.ledger.outputSchema], [description, undefined]);
    assert.ok(tools.proxy_query && tools.proxy_read_more);
    const { paths } = (await rest.get('/openapi.json')).json;
    assert.equal(paths['/ledger'].post.description, description);
    await proxy.reload('');
    assert.equal((await client.listTools())[0].description, 'Old.');
  });

  await t.test('check finds a mistake in a query', async () => {
    const file = join(tempDir(t), 'proxy.conf');
    writeFileSync(file, `[upstream]\ncommand = true\n[endpoint a]\nquery = a[
      [watch w]\nendpoint = a\nquery = 'a.b'\n`);
    const { status, stderr } = await runProxy(['check', '-c', file]);
    assert.equal(status, 2);
    assert.match(stderr, /:4: query: .*syntax at position 3[^]*:7: query: .*quotes/);
  });
});

test('a watch with a query sees only that member', async (t) => {
  const config = `[watch tip]\nendpoint = status\nquery = height\nevery = 20ms
    [endpoint ledger]\nttl = 1h\ninvalidate_on = tip\n[endpoint status]\nquery = time`;
  const { upstream, proxy, client } = await stage(t, config, { status: '{"height":1,"time":1}' });
  // Polls do not overlap, so the first answer has been taken up when the second poll comes.
  async function outcomeAfter(status) {
    await new Promise((resolve) => {
      let polls = 0;
      upstream.tools.status = () => (++polls === 2 && resolve(), JSON.stringify(status));
    });
    return (await client.call('ledger')).outcome;
  }
  await client.call('ledger');
  assert.equal(await outcomeAfter({ height: 1, time: 2 }), 'hit');
  assert.equal(await outcomeAfter({ height: 2, time: 2 }), 'miss');
  assert.equal(await outcomeAfter({ tip: 3 }), 'hit');
  await proxy.log.next(/^warning: watch tip failed: .*No member height.*tip/);
});

test('the cursor of a passthrough result that was cut takes a query too', async (t) => {
  const typed = { content: [{ type: 'text', text: JSON.stringify(LEDGER) }], structuredContent: LEDGER };
  const definitions = { typed: { outputSchema: { type: 'object', required: ['height'] } } };
  const config = '[endpoint *]\nnormalize = auto\nmax_tokens = 1000';
  const { client, call } = await stage(t, config, { typed }, { definitions });
  const { result } = await client.call('typed');
  assert.equal(result.structuredContent.height, 7);
  const [, cursor] = /cursor\W+([\w-]{30,})/.exec(JSON.stringify(result));
  assert.equal((await call('proxy_query', { cursor, query: SUM })).data, 1498500);
  const found = await call('proxy_query', { cursor, grep: 'owner 999' });
  assert.equal(found.data, 'rows[999].owner:1:owner 999');
  const owners = await call('typed', {}, { query: 'rows[*].owner' });
  assert.equal((await readAll(call, owners, 1000)).length, ROWS.length);
});
