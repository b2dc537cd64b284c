// Whoever has written has state of their own, and so has each named client.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  HOLD,
  httpUpstream,
  legacyClient,
  modernClient,
  startProxy,
  stdioClient,
  stdioUpstream,
  tempDir,
} from './support/index.js';

// A browser that each child, or each session, has for itself.
function browser() {
  const pages = new Map();
  const owner = ({ channel, headers }) => headers?.['mcp-session-id'] ?? channel.pid;
  return {
    open_page(call) {
      pages.set(owner(call), call.args.url);
      return '{"opened": true}';
    },
    get_page: (call) => JSON.stringify({ page: pages.get(owner(call)) ?? 'blank' }),
    get_slow: HOLD,
  };
}

const TTL = ['--ttl', '1h'];

async function look(client) {
  const { outcome, envelope } = await client.call('get_page');
  return `${outcome} ${envelope.data.page}`;
}

test('two windows with a child each share until they write', async (t) => {
  const upstream = await stdioUpstream(t, { tools: browser() });
  const cacheDir = tempDir(t);
  const open = async () =>
    stdioClient(await startProxy(t, { upstream, args: TTL, cacheDir, stdio: true }));
  const [a, b] = [await open(), await open()];
  await a.call('open_page', { url: 'a' });
  await b.call('open_page', { url: 'b' });
  for (const outcome of ['miss', 'hit']) {
    assert.deepEqual([await look(a), await look(b)], [`${outcome} a`, `${outcome} b`]);
  }
  assert.equal(await look(await open()), 'miss blank');
});

test('sessions at a URL share until they write, and a write invalidates for all', async (t) => {
  const upstream = await httpUpstream(t, { tools: browser() });
  const proxy = await startProxy(t, { upstream, args: TTL });
  const [a, b, c] = await Promise.all([0, 1, 2].map(() => legacyClient(proxy)));
  assert.deepEqual([await look(a), await look(b)], ['miss blank', 'hit blank']);
  await a.call('open_page', { url: 'a' });
  assert.deepEqual(
    [await look(a), await look(b), await look(c), await look(a)],
    ['miss a', 'miss blank', 'hit blank', 'hit a'],
  );
});

test('an answer is not shared if its session wrote while it ran', async (t) => {
  const upstream = await httpUpstream(t, { tools: browser() });
  const config = '[endpoint open_page]\ninvalidates = get_page';
  const proxy = await startProxy(t, { upstream, args: TTL, config });
  const [a, b] = [await legacyClient(proxy), await legacyClient(proxy)];
  const own = a.call('get_slow');
  const running = await upstream.held();
  const joined = b.call('get_slow');
  await proxy.settle(joined);
  await a.call('open_page', { url: 'a' });
  running.answer('["a"]');
  (await upstream.held()).answer('["blank"]');
  assert.deepEqual([(await own).envelope.data, (await joined).envelope.data], [['a'], ['blank']]);
});

test('callers of one child go on sharing after a write', async (t) => {
  const upstream = await stdioUpstream(t, { tools: browser() });
  const proxy = await startProxy(t, { upstream, args: TTL });
  const [a, b] = [await legacyClient(proxy), modernClient(proxy)];
  await a.call('open_page', { url: 'a' });
  assert.deepEqual([await look(a), await look(b)], ['miss a', 'hit a']);
});

for (const config of ['[endpoint *]\nscope = shared', '[cache]\nnamespace = one']) {
  test(`${config.split('\n')[1]} says that the server keeps no state`, async (t) => {
    const upstream = await httpUpstream(t, { tools: browser() });
    const proxy = await startProxy(t, { upstream, args: TTL, config });
    const [a, b] = [await legacyClient(proxy), await legacyClient(proxy)];
    await a.call('open_page', { url: 'a' });
    assert.deepEqual([await look(a), await look(b)], ['miss a', 'hit a']);
  });
}

for (const [sharing, expected] of [
  ['', ['miss a', 'miss blank', 'hit a']],
  ['[endpoint open_page]\nwrites = off', ['miss a', 'miss blank', 'hit a']],
  ['[upstream]\nprocesses = 1', ['miss a', 'hit a', 'hit a']],
  ['[endpoint *]\nscope = shared', ['miss a', 'hit a', 'hit a']],
]) {
  test(`named clients, with ${sharing.split('\n')[1] ?? 'the defaults'}`, async (t) => {
    const upstream = await stdioUpstream(t, { tools: browser() });
    const config = `${sharing}\n[client a]\napi_key = key-of-a\n[client b]\napi_key = key-of-b`;
    const proxy = await startProxy(t, { upstream, args: TTL, config });
    const [a, b] = ['a', 'b'].map((name) =>
      modernClient(proxy, { headers: { authorization: `Bearer key-of-${name}` } }),
    );
    await a.call('open_page', { url: 'a' });
    assert.deepEqual([await look(a), await look(b), await look(a)], expected);
  });
}

test('nor is it shared with those who joined a call that was not going to be stored', async (t) => {
  const upstream = await httpUpstream(t, { tools: { ...browser(), set_slow: HOLD } });
  const proxy = await startProxy(t, { upstream, args: TTL });
  const [a, b, c] = await Promise.all([0, 1, 2].map(() => legacyClient(proxy)));
  const writing = c.call('set_slow');
  const write = await upstream.held('set_slow');
  const own = a.call('get_slow');
  const running = await upstream.held('get_slow');
  const joined = b.call('get_slow');
  await proxy.settle(joined);
  await a.call('open_page', { url: 'a' });
  upstream.tools.get_slow = '["blank"]';
  running.answer('["a"]');
  assert.deepEqual([(await own).envelope.data, (await joined).envelope.data], [['a'], ['blank']]);
  write.answer('0');
  await writing;
});
