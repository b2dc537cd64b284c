// Proxies on a shared store act as one cache. fleet-faults.test.js breaks them and the store.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { openPage } from './support/browser.js';
import { fleetConfig, joinFleet, startFleet } from './support/fleet.js';
import {
  eventually,
  HOLD,
  httpUpstream,
  legacyClient,
  modernClient,
  restClient,
  runProxy,
  SAMPLE,
  send,
  stdioUpstream,
  tempDir,
} from './support/index.js';
import { startRedis } from './support/redis.js';

const ROWS = Array.from({ length: 1000 }, (_, n) => ({ n, owner: `owner ${n}` }));
const cursorOf = ({ envelope }) => envelope.meta.omitted[0].cursor;
const answersIn = async (redis) => (await redis.command('KEYS', '*:answer:*')).split('\n').filter(Boolean);

test('one cache', async (t) => {
  const state = { value: 1 };
  const value = () => String(state.value);
  const tools = { value, other: value, slow: HOLD, aging: value, save: () => String(++state.value) };
  const config = `[endpoint value other slow]\nttl = 1h
    [endpoint aging]\nttl = 400ms\nstale_while_revalidate = 1h
    [endpoint save]\ninvalidates = value slow`;
  const { proxies, redis, upstream } = await startFleet(t, { tools, config, size: 3 });
  const [a, b, c] = proxies;

  await t.test('an answer that one fetched serves all, and then from their own stores', async () => {
    const first = await restClient(a).call('value', {});
    const second = await restClient(b).call('value', {});
    assert.equal(second.text, first.text);
    assert.match(second.headers['cache-status'], /^ergo-mcp-proxy; hit; detail=shared; ttl=\d+; key=/);
    const { result } = await modernClient(c).call('value', {});
    assert.equal(result._meta['ergo-mcp-proxy/cache'], 'hit');
    assert.equal(result._meta['ergo-mcp-proxy/detail'], 'shared');
    await eventually(async () => (await b.ask('value')) === 'hit 1');
    assert.equal((await b.fleet()).hits, 1);
    assert.equal(upstream.calls('value').length, 1);
  });

  await t.test("its age is by the store's clock", async () => {
    await redis.command('EVAL', "for _, k in ipairs(redis.call('KEYS', '*:answer:*')) do redis.call('DEL', k) end", 0);
    await a.ask('other', { n: 1 });
    const key = await eventually(async () => (await answersIn(redis))[0]);
    await redis.command('HINCRBY', key, 'at', -600_000);
    const { headers } = await restClient(b).call('other', { n: 1 });
    assert.ok(headers.age >= 600 && headers.age < 660, headers.age);
    await redis.command('HINCRBY', key, 'at', -3_000_000);
    assert.equal(await c.ask('other', { n: 1 }), 'miss 1');
  });

  await t.test('identical misses share one upstream call', async () => {
    const first = a.ask('slow');
    const held = await upstream.held('slow');
    const others = [b.ask('slow'), c.ask('slow')];
    await eventually(async () => (await b.fleet()).waits > 0 && (await c.fleet()).waits > 0);
    held.answer('5');
    assert.deepEqual(await Promise.all([first, ...others]), ['miss 5', 'shared 5', 'shared 5']);
    assert.equal(upstream.calls('slow').length, 1);
  });

  await t.test('if that call fails, the others ask side by side', async () => {
    const calls = [a.ask('slow', { n: 2 })];
    const held = await upstream.held('slow');
    const { waits } = await c.fleet();
    calls.push(b.ask('slow', { n: 2 }), c.ask('slow', { n: 2 }));
    await eventually(async () => (await c.fleet()).waits > waits);
    held.fail(-32603, 'broken');
    for (const next of [await upstream.held('slow'), await upstream.held('slow')]) next.answer('6');
    assert.deepEqual((await Promise.all(calls)).slice(1), ['miss 6', 'miss 6']);
  });

  await t.test('a read on any proxy right after a write is fresh', async () => {
    for (let turn = 0; turn < 30; turn++) {
      await proxies[turn % 3].ask('save');
      const read = await Promise.all(proxies.map((proxy) => proxy.ask('value')));
      assert.deepEqual(read.sort(), ['miss', 'shared', 'shared'].map((how) => `${how} ${state.value}`));
    }
    assert.equal(await b.ask('other', { n: 1 }), 'hit 1');
  });

  await t.test('an answer from before a write is neither awaited nor stored', async () => {
    const early = a.ask('slow', { n: 3 });
    const old = await upstream.held('slow');
    await b.ask('save');
    const late = c.ask('slow', { n: 3 });
    (await upstream.held('slow')).answer('22');
    assert.equal(await late, 'miss 22');
    old.answer('11');
    assert.equal(await early, 'miss 11');
    assert.deepEqual([await a.ask('slow', { n: 3 }), await b.ask('slow', { n: 3 })], ['shared 22', 'shared 22']);
  });

  await t.test('a refresh asks the upstream, and its answer is shared', async () => {
    await a.ask('other', { n: 4 });
    state.value = 100;
    assert.equal(await b.ask('other', { n: 4 }, { headers: { 'cache-control': 'no-cache' } }), 'miss 100');
    for (const other of [a, c]) assert.equal(await other.ask('other', { n: 4 }), 'shared 100');
    assert.equal(await b.ask('other', { n: 4 }), 'hit 100');
  });

  await t.test('so is that of a refresh behind a stale answer', async () => {
    await a.ask('aging', { n: 5 });
    state.value = 101;
    await eventually(async () => (await a.ask('aging', { n: 5 })).endsWith(' 101'));
    assert.deepEqual(upstream.calls('aging').at(-1).args, { n: 5 });
    assert.match(await b.ask('aging', { n: 5 }), / 101$/);
  });

  await t.test('a purge holds everywhere, by the command and by the route', async () => {
    const purges = [
      async () => assert.equal((await c.cache('purge', 'oth*')).status, 0),
      async (key) => assert.equal((await c.cache('purge', '--key', key)).status, 0),
      async (key) => assert.equal((await send(c, { method: 'DELETE', path: `/-/cache?key=${key}` })).status, 200),
    ];
    for (const [n, purge] of purges.entries()) {
      const args = { purged: n };
      const { headers } = await restClient(a).call('other', args);
      await a.ask('value', args);
      assert.equal(await b.ask('other', args), `shared ${state.value}`);
      const before = state.value++;
      await purge(/key="(\w+)"/.exec(headers['cache-status'])[1]);
      assert.equal(await b.ask('other', args), `miss ${state.value}`);
      assert.equal(await a.ask('other', args), `shared ${state.value}`);
      assert.equal(await b.ask('value', args), `shared ${before}`);
    }
  });

  await t.test('all that is put there expires, but for the state and the members', async () => {
    const endless = `local all = {} for _, k in ipairs(redis.call('KEYS', '*')) do
      if redis.call('PTTL', k) == -1 then all[#all + 1] = k end end return all`;
    const lasting = await redis.command('EVAL', endless, 0);
    assert.match(lasting.split('\n').sort().join(' '), /^(ergo-mcp-proxy:1:\w+) \1:members$/);
    assert.match((await send(a, { path: '/metrics' })).text, /^ergo_mcp_proxy_shared_up 1$/m);
    await eventually(async () => (await a.fleet()).members === 3);
  });
});

test('cursors, queries and sessions need no sticky routing', async (t) => {
  const rows = JSON.stringify(ROWS);
  const config = '[endpoint *]\nmax_tokens = 500\n[endpoint cached]\nttl = 1h';
  const { proxies } = await startFleet(t, { tools: { cached: rows, live: rows }, config, size: 3 });
  const [a, b, c] = proxies.map((proxy) => modernClient(proxy));
  for (const name of ['cached', 'live']) {
    const first = await a.call(name, {});
    const cursor = cursorOf(first);
    const next = await b.call('proxy_read_more', { cursor });
    assert.deepEqual(next.envelope.data[0], ROWS[first.envelope.data.length]);
    const owners = await b.call('proxy_query', { cursor, query: '[*].owner' });
    const more = await c.call('proxy_read_more', { cursor: cursorOf(owners) });
    assert.equal(more.envelope.data[0], ROWS[owners.envelope.data.length].owner);
  }
  const legacy = await legacyClient(proxies[0]);
  const moved = await send(proxies[1], { path: '/mcp', ...legacy.compose('tools/call', { name: 'cached' }, { id: 9 }) });
  assert.equal(moved.status, 200, moved.text);
});

test('what must stay on one proxy never reaches the shared store', async (t) => {
  const rows = JSON.stringify(ROWS);
  const asking = async (request) => {
    await request.ask('elicitation/create', { message: 'who?', requestedSchema: { type: 'object', properties: {} } });
    return rows;
  };
  const config = `[endpoint *]\nmax_tokens = 500\nttl = 1h\nwrites = off
    [endpoint suspect]\nno_cache_match = owner\n[endpoint own]\nscope = session`;
  const tools = { suspect: rows, own: rows, plain: rows, asking };
  const { proxies, redis } = await startFleet(t, { tools, config, size: 1 });
  const client = await legacyClient(proxies[0], { capabilities: { elicitation: {} } });

  const asked = client.call('asking', {});
  await client.respond((await asked.events.next((m) => m.method === 'elicitation/create')).id, { action: 'decline' });
  for (const reply of [await asked, await client.call('suspect', {}), await client.call('own', {})]) {
    const owners = await client.call('proxy_query', { cursor: cursorOf(reply), query: '[*].owner' });
    assert.ok(cursorOf(owners));
  }
  await proxies[0].ask('plain', {}, { headers: { 'cache-control': 'no-store' } });
  assert.deepEqual(await answersIn(redis), []);
  await client.call('plain', {});
  assert.equal((await answersIn(redis)).length, 1);
});

test('callers with different forwarded headers stay apart', async (t) => {
  const redis = await startRedis(t);
  const tools = { mine: ({ headers }) => JSON.stringify([headers['x-user'], ...ROWS]) };
  const upstream = await httpUpstream(t, { tools });
  const config = '[upstream]\nforward_header = x-user\n[endpoint mine]\nttl = 1h\nmax_tokens = 500';
  const [a, b] = [await joinFleet(t, redis.url, { upstream, config }), await joinFleet(t, redis.socketUrl, { upstream, config })];
  const as = (proxy, user) => restClient(proxy, { headers: { 'x-user': user } });
  const cursor = cursorOf(await as(a, 'ann').call('mine', {}));
  assert.equal((await as(b, 'bob').call('mine', {})).envelope.data[0], 'bob');
  assert.equal((await as(b, 'bob').call('proxy_read_more', { cursor })).status, 400);
  assert.equal((await as(b, 'ann').call('proxy_read_more', { cursor })).status, 200);
});

test('a cursor is checked against what its client may call, on any proxy', async (t) => {
  const keys = { wide: 'a-long-key-for-the-wide-client-0', narrow: 'a-long-key-for-the-narrow-client' };
  const config = `[client wide]\napi_key = ${keys.wide}\n[client narrow]\napi_key = ${keys.narrow}\nallow = other
    [endpoint *]\nmax_tokens = 500`;
  const { proxies } = await startFleet(t, { tools: { rows: JSON.stringify(ROWS), other: '1' }, config });
  const as = (name, proxy) => restClient(proxy, { headers: { authorization: `Bearer ${keys[name]}` } });
  const cursor = cursorOf(await as('wide', proxies[0]).call('rows', {}));
  assert.equal((await as('narrow', proxies[1]).call('proxy_read_more', { cursor })).status, 410);
  assert.equal((await as('wide', proxies[1]).call('proxy_read_more', { cursor })).status, 200);
});

test('the status page says whether the proxy is in its fleet', async (t) => {
  const { proxies, redis } = await startFleet(t, { tools: { value: '1' }, size: 1 });
  const page = await openPage(t);
  await page.goto(`${proxies[0].url}/status`);
  await page.locator('#fleet', { hasText: 'joined' }).waitFor();
  await redis.kill();
  await page.locator('#troubles', { hasText: 'this proxy is on its own' }).waitFor();
});

test('a purge by key ends the cursors into that answer on every proxy', async (t) => {
  const config = '[endpoint rows]\nmax_tokens = 500\nttl = 1h';
  const { proxies } = await startFleet(t, { tools: { rows: JSON.stringify(ROWS) }, config });
  const [a, b] = proxies.map((proxy) => modernClient(proxy));
  const replies = [await a.call('rows'), await a.call('rows', {}, { options: { query: '[@, @]' } })];
  const cursors = replies.map(({ envelope }) => envelope.meta.omitted[0].cursor);
  const read = (cursor) => b.call('proxy_read_more', { cursor }).then(({ envelope }) => envelope.error?.code);
  assert.deepEqual(await Promise.all(cursors.map(read)), [undefined, undefined]);
  await proxies[0].cache('purge', '--key', replies[0].result._meta['ergo-mcp-proxy/key']);
  assert.deepEqual(await Promise.all(cursors.map(read)), [410, 410]);
});

test('watches', async (t) => {
  const redis = await startRedis(t);
  async function host(every) {
    const node = { height: 100 };
    const height = () => String(node.height);
    const upstream = await stdioUpstream(t, { tools: { height, balance: height } });
    const config = `[watch tip]\nendpoint = height\nevery = ${every}\n[endpoint balance]\nttl = 1h\ninvalidate_on = tip`;
    const proxy = await joinFleet(t, redis.url, { upstream, config });
    async function polls(more) {
      const until = upstream.calls('height').length + more;
      await eventually(() => upstream.calls('height').length >= until);
    }
    return Object.assign(node, { polls, ask: () => proxy.ask('balance') });
  }
  const [a, b, idle] = [await host('20ms'), await host('20ms'), await host('1h')];
  assert.deepEqual([await a.ask(), await b.ask()], ['miss 100', 'shared 100']);
  assert.match(await idle.ask(), / 100$/);

  await t.test('a change that one sees holds for one that has not polled', async () => {
    a.height = idle.height = 101;
    await eventually(async () => (await idle.ask()).endsWith(' 101'));
  });

  await t.test('proxies that are a block apart leave each other alone', async () => {
    await b.polls(3);
    assert.match(await a.ask(), / 101$/);
    assert.equal(await b.ask(), 'miss 100');
    await Promise.all([a.polls(10), b.polls(10)]);
    assert.deepEqual([await a.ask(), await b.ask()], ['hit 101', 'hit 100']);
  });

  await t.test('one that catches up takes their answers, and invalidates none', async () => {
    b.height = 101;
    await b.polls(3);
    assert.deepEqual([await b.ask(), await a.ask()], ['shared 101', 'hit 101']);
  });
});

test('the address', async (t) => {
  const file = join(tempDir(t), 'proxy.conf');
  async function refusal(config) {
    writeFileSync(file, `${config}\n[upstream]\ncommand = ${SAMPLE.command}`);
    const { status, stderr } = await runProxy(['check', '-c', file]);
    assert.notEqual(status, 0);
    assert.doesNotMatch(stderr, /hunter2/);
    return stderr;
  }
  assert.match(await refusal('[cache]\nshared_url = redis://:hunter2@127.0.0.1'), /:2: shared_url: needs namespace/);
  assert.match(await refusal(fleetConfig('http://:hunter2@127.0.0.1')), /not the address of a Redis/);
  assert.match(await refusal(fleetConfig('redis://:hunter2@127.0.0.1:99999')), /port/);
  assert.match(await refusal(fleetConfig('redis://:hunter2@127.0.0.1/one')), /number of a database/);
  assert.match(await refusal(fleetConfig('redis://:hunter2%@127.0.0.1')), /write %25/);

  const redis = await startRedis(t, '--user', 'proxy', 'on', '>p@ss/hunter2', '~ergo-mcp-proxy:*', '&ergo-mcp-proxy:*', '+@all');
  const options = { upstream: SAMPLE, config: '[server]\nlog_level = debug' };
  const right = await joinFleet(t, `redis://proxy:p%40ss%2Fhunter2@localhost:${redis.port}/3`, options);
  assert.match(await redis.command('INFO', 'keyspace'), /^db3:/m);
  const wrong = await joinFleet(t, `redis://proxy:hunter2@127.0.0.1:${redis.port}`, { ...options, alone: true });
  await wrong.log.next(/^warning: cannot use the shared store at .*refused the user or the password/);
  for (const proxy of [right, wrong])
    assert.doesNotMatch(proxy.log.items.join('\n') + JSON.stringify(await proxy.fleet()), /hunter2/);
});
