// Showing and removing one entry, with the `cache` command and at /-/cache.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  HOLD,
  modernClient,
  raw,
  rawSocket,
  restClient,
  send,
  startProxy,
  stdioUpstream,
} from './support/index.js';

const CONFIG = `
[endpoint get_*]
ttl = 1h
[endpoint get_brief]
ttl = 1ms
stale_if_error = 1h
[endpoint set_a]
invalidates = get_a
`;
const RESULT = '{"content":[{"type":"text","text":"Height:  7"}]}';

// Stores get_a for n = 1 and 2, and get_b, and gives their short keys.
async function stage(t, config = '', headers = {}) {
  const answer = raw(RESULT);
  const tools = { get_a: answer, get_b: answer, get_brief: '1', get_held: HOLD, set_a: '1' };
  const upstream = await stdioUpstream(t, { tools });
  const proxy = await startProxy(t, { upstream, config: CONFIG + config });
  const call = (name, args) => restClient(proxy, { headers }).call(name, args);
  const store = async (name, args) => {
    const [, key] = /key="(\w+)"/.exec((await call(name, args)).headers['cache-status']);
    await proxy.stored(headers);
    return key;
  };
  const isHit = async (name, args) => /; hit/.test((await call(name, args)).headers['cache-status']);
  const keys = [await store('get_a', { n: 1 }), await store('get_a', { n: 2 }), await store('get_b')];
  const ask = (method, query = '', more = headers) =>
    send(proxy, { method, path: `/-/cache${query}`, headers: more });
  return { upstream, proxy, call, store, isHit, keys, ask };
}

test('cache show prints the state, the envelope and the original', async (t) => {
  const { proxy, call, store, keys, ask } = await stage(t);
  const { text } = await call('get_a', { n: 1 });
  const { stdout } = await proxy.cache('show', keys[0].toUpperCase());
  assert.match(stdout, /^Endpoint +get_a\nKey +\w{64}\nState +fresh\n/);
  assert.ok(stdout.endsWith(`\nEnvelope\n${text}\n\nOriginal\n${RESULT}\n`), stdout);

  const stateOf = async (key) => {
    const shown = JSON.parse((await proxy.cache('show', key, '--json')).stdout);
    const { json } = await ask('GET', `?key=${shown.key}`);
    assert.deepEqual({ ...json, age_ms: 0 }, { ...shown, age_ms: 0 });
    return shown.state;
  };
  assert.equal(await stateOf(await store('get_brief')), 'stale');
  await call('set_a');
  assert.deepEqual([await stateOf(keys[0]), await stateOf(keys[2])], ['invalidated', 'fresh']);
});

test('cache purge --key removes one entry, and no mistake passes in silence', async (t) => {
  const { proxy, isHit, keys } = await stage(t);
  for (const [words, status, message] of [
    [['purge', keys[0]], 2, `cache purge --key ${keys[0]}`],
    [['purge', '--key', '0'.repeat(12)], 1, 'no entry'],
    [['purge', '--key', keys[0].slice(0, 4)], 2, 'is no key'],
    [['purge', '--key', ''], 2, 'is no key'],
    [['purge', '--key', keys[0], '*'], 2, 'not both'],
    [['show', '0'.repeat(64)], 1, 'no entry'],
    [['show', 'get_a'], 2, 'is no key'],
    [['show'], 2, 'needs a key'],
  ]) {
    const outcome = await proxy.cache(...words);
    assert.deepEqual([outcome.status, outcome.stdout], [status, ''], words.join(' '));
    assert.ok(outcome.stderr.includes(message), outcome.stderr);
  }
  assert.equal((await proxy.cache('purge', '--key', keys[0])).stdout, 'Purged 1 entry\n');
  assert.deepEqual([await isHit('get_a', { n: 1 }), await isHit('get_a', { n: 2 })], [false, true]);
});

test('/-/cache lists and purges by endpoint and by key', async (t) => {
  const { isHit, keys, ask } = await stage(t);
  const listed = async (query) => (await ask('GET', query)).json.map((row) => row.endpoint);
  assert.deepEqual(await listed(), ['get_a', 'get_a', 'get_b']);
  assert.deepEqual(await listed('?endpoint=%2A_b'), ['get_b']);
  for (const query of ['?endpont=x', '?endpoint=', '?key=xyz', '?endpoint=a&endpoint=b', '?endpoint=%00'])
    assert.equal((await ask('DELETE', query)).status, 400, query);
  assert.equal((await ask('POST')).headers.allow, 'GET, HEAD, DELETE');

  assert.deepEqual((await ask('DELETE', `?key=${keys[0]}`)).json, { purged: 1 });
  for (const method of ['GET', 'DELETE'])
    assert.equal((await ask(method, `?key=${keys[0]}`)).status, 404);
  assert.deepEqual((await ask('DELETE', '?endpoint=get_a')).json, { purged: 1 });
  assert.equal(await isHit('get_b'), true);
  assert.deepEqual((await ask('DELETE')).json, { purged: 1 });
  assert.equal(await isHit('get_b'), false);
});

test('DELETE stops a call under way from being stored', async (t) => {
  const { proxy, upstream, ask } = await stage(t);
  const late = modernClient(proxy).call('get_held');
  const held = await upstream.held('get_held');
  await ask('DELETE', '?endpoint=get_held');
  held.answer('1');
  assert.equal((await late).result._meta['ergo-mcp-proxy/not_stored'], 'purged');
  assert.deepEqual((await ask('GET', '?endpoint=get_held')).json, []);
});

test('without an api_key, /-/cache refuses pages and relays', async (t) => {
  const { proxy, isHit, ask } = await stage(t, '[server]\nallow_origin = *\nallow_host = *\n');
  for (const headers of [
    { origin: proxy.url },
    { referer: proxy.url },
    { 'sec-fetch-site': 'same-origin' },
    { 'x-forwarded-for': '127.0.0.1' },
    { forwarded: 'for=127.0.0.1' },
    { via: '1.1 relay' },
    { host: 'proxy.example' },
  ]) {
    for (const method of ['GET', 'DELETE'])
      assert.equal((await ask(method, '', headers)).status, 403, JSON.stringify(headers));
  }
  const socket = await rawSocket(t, proxy);
  socket.write('DELETE /-/cache HTTP/1.0\r\nHost: localhost\r\n\r\n');
  assert.equal((await socket.replies.next()).status, 403);
  assert.equal((await ask('GET', '', { 'sec-fetch-site': 'none' })).status, 200);
  assert.equal(await isHit('get_b'), true);
});

test('with an api_key, /-/cache needs it, also on loopback, and works through a relay', async (t) => {
  const key = { authorization: 'Bearer a-key-of-some-length' };
  const { ask } = await stage(t, '[server]\napi_key = a-key-of-some-length\n', key);
  for (const method of ['GET', 'DELETE']) assert.equal((await ask(method, '', {})).status, 401);
  assert.deepEqual((await ask('DELETE', '', { ...key, via: '1.1 relay' })).json, { purged: 3 });
});
