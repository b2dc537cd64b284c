// A 404 removes the success that is stored for the same call.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { joinFleet, outcomeIn, startFleet } from './support/fleet.js';
import { eventually, HOLD, modernClient, restClient, startProxy, stdioUpstream } from './support/index.js';

const GONE = 'Error: box not found';
const DOWN = 'Error: the node is away';
const REFRESH = { query: { _refresh: 1 } };
const configOf = (ttl, more = '') => `[endpoint box]\nttl = ${ttl}\nstale_if_error = 1h\n${more}`;

async function read(proxy, args = {}, options = undefined) {
  const reply = await restClient(proxy).call('box', args, options);
  return `${outcomeIn(reply)} ${reply.envelope.data ?? reply.status}`;
}

async function stage(t, config) {
  const upstream = await stdioUpstream(t, { tools: { box: '7' } });
  return { upstream, proxy: await startProxy(t, { upstream, config }) };
}

test('after a refresh that gets 404, the answer is neither a hit nor stale', async (t) => {
  const { upstream, proxy } = await stage(t, configOf('1h'));
  await read(proxy, { id: 2 });
  await read(proxy);
  upstream.tools.box = GONE;
  assert.deepEqual([await read(proxy, {}, REFRESH), await read(proxy)], ['miss 404', 'miss 404']);
  upstream.tools.box = DOWN;
  await proxy.restart();
  assert.deepEqual([await read(proxy), await read(proxy, { id: 2 })], ['miss 502', 'hit 7']);
  upstream.tools.box = '8';
  assert.deepEqual([await read(proxy), await read(proxy)], ['miss 8', 'hit 8']);
});

test('nor is it after a 410', async (t) => {
  const { upstream, proxy } = await stage(t, configOf('1h'));
  await read(proxy);
  upstream.tools.box = '{"status":410,"message":"Gone"}';
  assert.deepEqual([await read(proxy, {}, REFRESH), await read(proxy)], ['miss 410', 'miss 410']);
});

test('nor is a resource that is not found any more', async (t) => {
  const found = () => ({ contents: [{ uri: 'a:b', text: '7' }], ttlMs: 60000, cacheScope: 'public' });
  const upstream = await stdioUpstream(t, { era: 'modern', methods: { 'resources/read': found } });
  const proxy = await startProxy(t, { upstream });
  const code = async (headers) =>
    (await modernClient(proxy, { headers }).request('resources/read', { uri: 'a:b' })).error?.code;
  await code();
  upstream.methods['resources/read'] = (request) => request.fail(-32602, 'Resource not found');
  assert.deepEqual([await code(), await code({ 'cache-control': 'no-cache' }), await code()], [undefined, -32602, -32602]);
});

test('with not_found_ttl, the 404 takes its place', async (t) => {
  const { upstream, proxy } = await stage(t, configOf('1h', 'not_found_ttl = 1h'));
  await read(proxy);
  upstream.tools.box = GONE;
  assert.deepEqual([await read(proxy, {}, REFRESH), await read(proxy)], ['miss 404', 'hit 404']);
});

test('a 404 in the background ends stale_while_revalidate', async (t) => {
  const { upstream, proxy } = await stage(t, configOf('1ms', 'stale_while_revalidate = 1h'));
  await read(proxy);
  await proxy.stored();
  upstream.tools.box = GONE;
  await eventually(async () => (await read(proxy)).endsWith(' 404'));
  upstream.tools.box = DOWN;
  assert.equal(await read(proxy), 'miss 502');
});

test('an answer that was asked for before the 404 does not bring it back', async (t) => {
  const { upstream, proxy } = await stage(t, `[cache]\nnamespace = one\n${configOf('1h')}`);
  const other = await startProxy(t, { upstream, config: `[cache]\nnamespace = one\n${configOf('1h')}`, cacheDir: proxy.cacheDir });
  upstream.tools.box = HOLD;
  const early = read(other);
  const old = await upstream.held('box');
  upstream.tools.box = GONE;
  assert.equal(await read(proxy, {}, REFRESH), 'miss 404');
  old.answer('7');
  await early;
  await other.stored();
  assert.deepEqual([await read(proxy), await read(other)], ['miss 404', 'miss 404']);
});

test('in a fleet', async (t) => {
  const config = `${configOf('1h')}\n[endpoint brief]\nttl = 1ms\nstale_if_error = 1h`;
  const { proxies: [a, b], redis, upstream } = await startFleet(t, { tools: { box: '7', brief: '7' }, config });
  const status = async (proxy, name) => (await restClient(proxy).call(name)).status;

  await t.test('it is gone from the others, from the shared store, and from one that was stopped', async () => {
    const stopped = await joinFleet(t, redis.url, { upstream, config });
    assert.deepEqual([await a.ask('box'), await b.ask('box'), await stopped.ask('box')], ['miss 7', 'shared 7', 'shared 7']);
    await b.ask('box', { id: 2 });
    await stopped.stop();
    upstream.tools.box = GONE;
    assert.equal(await read(a, {}, REFRESH), 'miss 404');
    upstream.tools.box = DOWN;
    assert.deepEqual([await read(b), await read(await stopped.start())], ['miss 502', 'miss 502']);
    assert.equal(await read(b, { id: 2 }), 'hit 7');
    upstream.tools.box = '8';
    assert.deepEqual([await a.ask('box'), await b.ask('box')], ['miss 8', 'shared 8']);
  });

  await t.test('also if the proxy that gets the 404 never had the answer', async () => {
    await a.ask('brief');
    upstream.tools.brief = GONE;
    await eventually(async () => (await status(b, 'brief')) === 404);
    upstream.tools.brief = DOWN;
    assert.equal(await status(a, 'brief'), 502);
  });
});
