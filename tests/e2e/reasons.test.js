// Why a call missed, and why its answer was not stored: in Cache-Status, `_meta` and the log.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { eventually, HOLD, modernClient, startProxy, stdioUpstream } from './support/index.js';

const CONFIG = `
[server]
access_log = on
[cache]
max_size = 256K
[endpoint get_*]
scope = shared
ttl = 1h
no_cache_match = partial
[endpoint get_brief]
ttl = 1ms
[endpoint set_x]
invalidates = get_x, get_held
`;

async function stage(t, options) {
  const upstream = await stdioUpstream(t, {
    tools: {
      get_x: ({ args }) => args.text ?? '1',
      get_brief: '1',
      get_held: HOLD,
      set_x: '1',
      list_y: '1',
    },
    definitions: { set_x: { annotations: { readOnlyHint: false } } },
  });
  const proxy = await startProxy(t, { upstream, config: CONFIG, ...options });
  return { upstream, proxy, client: modernClient(proxy) };
}

// Checks that the three places agree, and gives "outcome detail not_stored".
async function reasonsOf(proxy, pending) {
  const { result, headers, outcome } = await pending;
  const [key, detail, notStored] = ['key', 'detail', 'not_stored'].map(
    (name) => result._meta[`ergo-mcp-proxy/${name}`],
  );
  assert.match(key, /^[0-9a-f]{12}$/);
  assert.ok(headers['cache-status'].endsWith(`; key="${key}"`), headers['cache-status']);
  assert.equal(/detail=([\w-]+)/.exec(headers['cache-status'])?.[1], detail);
  const tail = `key=${key}${detail ? ` detail=${detail}` : ''}`;
  await proxy.log.next(
    new RegExp(`outcome=${outcome} .* ${tail}${notStored ? ` not_stored=${notStored}` : ''}$`),
  );
  return [outcome, detail, notStored].filter(Boolean).join(' ');
}

const listed = async (proxy) => JSON.parse((await proxy.cache('list', '--json')).stdout);

test('a miss and a bypass say why', async (t) => {
  const { proxy, client } = await stage(t);
  const call = (...words) => reasonsOf(proxy, client.call(...words));
  assert.equal(await call('get_x', {}), 'miss new');
  assert.equal(await call('get_x', {}), 'hit');
  assert.equal(await call('get_x', {}, { options: { refresh: true } }), 'miss refresh');
  assert.equal(await call('list_y', {}), 'bypass no-ttl');
  assert.equal(await call('get_brief', {}), 'miss new');
  await eventually(async () => (await listed(proxy)).some((entry) => entry.expired));
  assert.equal(await call('get_brief', {}), 'miss expired');
  await proxy.stored();
  assert.equal(await call('set_x', {}), 'bypass writes');
  assert.equal(await call('get_x', {}), 'miss invalidated');

  const { result } = await client.call('get_x', {});
  await proxy.stored();
  const { key } = (await listed(proxy)).find((entry) => entry.endpoint === 'get_x');
  assert.equal(result._meta['ergo-mcp-proxy/key'], key.slice(0, 12));
  await proxy.restart({ args: ['--no-cache'] });
  assert.equal(await call('get_x', {}), 'bypass cache-off');
});

test('an answer that is not stored says why', async (t) => {
  const { proxy, client, upstream } = await stage(t);
  const call = (text) => reasonsOf(proxy, client.call('get_x', { text }));
  assert.equal(await call('Error: the node is down'), 'miss new failure');
  assert.match(await call('partial'), /^miss new (no-cache|suspect)$/);
  assert.equal(await call('x'.repeat(200_000)), 'miss new too-large');

  const late = client.call('get_held', {});
  const held = await upstream.held('get_held');
  await client.call('set_x', {});
  held.answer('1');
  assert.equal(await reasonsOf(proxy, late), 'miss new invalidated');
});

test('a store that cannot be used is named as the reason', async (t) => {
  const { proxy, client } = await stage(t, { cacheDir: '/dev/null/cache' });
  assert.equal(await reasonsOf(proxy, client.call('get_x', {})), 'miss new store-unusable');
});

test('a call under way during a purge is neither joined nor stored', async (t) => {
  const { proxy, client, upstream } = await stage(t);
  const before = client.call('get_held', {});
  const first = await upstream.held('get_held');
  await proxy.cache('purge', 'get_h*');
  const after = client.call('get_held', {});
  const second = await upstream.held('get_held');
  first.answer('1');
  assert.equal(await reasonsOf(proxy, before), 'miss new purged');
  second.answer('2');
  assert.equal(await reasonsOf(proxy, after), 'miss new');
  assert.equal((await client.call('get_held', {})).envelope.data, 2);
});
