// A fleet whose proxies or whose shared store are killed, paused, emptied, full or replaced.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { describe, test } from 'node:test';
import { joinFleet, startFleet } from './support/fleet.js';
import { defer, eventually, HOLD, legacyClient, repoPath, send } from './support/index.js';
import { startRedis } from './support/redis.js';

const CONFIG = '[endpoint value other slow]\nttl = 1h\n[endpoint save]\ninvalidates = value';
const ALONE = /^warning: cannot use the shared store at .*; carrying on alone$/;

async function stage(t, options) {
  const state = { value: 1 };
  const value = () => String(state.value);
  const tools = { value, other: value, slow: HOLD, save: () => String(++state.value) };
  const { proxies, ...rest } = await startFleet(t, { tools, config: CONFIG, ...options });
  const [a, b] = proxies;
  if (b) {
    for (const name of ['value', 'other'])
      assert.deepEqual([await a.ask(name), await b.ask(name)], ['miss 1', 'shared 1']);
  }
  return { a, b, state, ...rest };
}

function pause(t, proxy) {
  const resume = () => process.kill(proxy.pid, 'SIGCONT');
  process.kill(proxy.pid, 'SIGSTOP');
  defer(t, resume);
  return resume;
}

// These mostly wait for leases and heartbeats to end.
describe('faults', { concurrency: 3 }, () => {
  test('another takes over from a holder that is paused, whose late answer replaces nothing', async (t) => {
    const { a, b, upstream, redis } = await stage(t);
    const late = a.ask('slow');
    const old = await upstream.held('slow');
    const resume = pause(t, a);
    const second = b.ask('slow');
    (await upstream.held('slow')).answer('22');
    assert.equal(await second, 'miss 22');
    resume();
    await eventually(async () => (await a.fleet()).joined);
    const { writes } = await a.fleet();
    old.answer('11');
    await late;
    await eventually(async () => (await a.fleet()).writes > writes);
    const c = await joinFleet(t, redis.url, { upstream, config: CONFIG });
    assert.equal(await c.ask('slow'), 'shared 22');
  });

  test('and from one that is killed, for which no write waits', async (t) => {
    const { a, b, upstream } = await stage(t);
    a.ask('slow').catch(() => {});
    await upstream.held('slow');
    await a.crash();
    await b.ask('save');
    assert.equal((await b.fleet()).unconfirmed, 0);
    const second = b.ask('slow');
    (await upstream.held('slow')).answer('2');
    assert.equal(await second, 'miss 2');
  });

  test('a write gives up on a paused proxy, which applies it when it goes on', async (t) => {
    const { a, b } = await stage(t);
    const resume = pause(t, b);
    await a.ask('save');
    assert.equal((await a.fleet()).unconfirmed, 1);
    resume();
    await eventually(async () => (await b.ask('value')) === 'miss 2');
  });

  test('a proxy that was stopped catches up before it serves, and keeps what still holds', async (t) => {
    const { a, b } = await stage(t);
    await b.stop();
    await a.ask('save');
    await b.start();
    assert.deepEqual([await b.ask('value'), await b.ask('other')], ['miss 2', 'hit 1']);
  });

  test('one that has missed more than the log keeps invalidates everything', async (t) => {
    const { a, b } = await stage(t);
    await b.stop();
    for (let round = 0; round < 26; round++) await Promise.all(Array.from({ length: 20 }, () => a.ask('save')));
    await b.start();
    assert.deepEqual([await b.ask('value'), await b.ask('other')], ['miss 521', 'shared 1']);
  });

  test('while the store is paused each goes on alone, and then publishes what it did', async (t) => {
    const { a, b, redis } = await stage(t);
    redis.pause();
    assert.deepEqual([await a.ask('value'), await a.ask('value', { n: 1 })], ['hit 1', 'miss 1']);
    await Promise.all([a.log.next(ALONE), b.log.next(ALONE)]);
    await a.ask('save');
    assert.equal(await a.ask('value'), 'miss 2');
    assert.match((await send(a, { path: '/metrics' })).text, /^ergo_mcp_proxy_shared_up 0$/m);
    assert.equal((await a.fleet()).unpublished, 1);
    redis.resume();
    await Promise.all([a.rejoined(), b.rejoined()]);
    await eventually(async () => (await b.ask('value')).endsWith(' 2'));
    assert.equal(await b.ask('other'), 'hit 1');
  });

  test('what a killed proxy had not published is made up for when it starts', async (t) => {
    const { a, b, redis } = await stage(t);
    redis.pause();
    await Promise.all([a.log.next(ALONE), b.log.next(ALONE)]);
    await a.ask('save');
    await a.crash();
    redis.resume();
    await b.rejoined();
    await a.start();
    await eventually(async () => (await b.ask('value')).endsWith(' 2'));
  });

  test('a store that comes back empty leaves nothing stale, and sessions still hold', async (t) => {
    const { a, b, redis } = await stage(t);
    const legacy = await legacyClient(a);
    await redis.kill();
    await a.ask('save');
    const { status, stderr } = await a.cache('purge', 'other');
    assert.equal(status, 1);
    assert.match(stderr, /purged on this host only, since the shared store at redis:.* cannot be used/);
    await b.restart();
    assert.equal(await b.ask('other'), 'hit 1');
    await redis.start();
    await Promise.all([a.rejoined(), b.rejoined()]);
    // This purges nothing, but waits until b has applied the write that a published on joining.
    await send(a, { method: 'DELETE', path: '/-/cache?endpoint=none' });
    assert.deepEqual([await b.ask('value'), await a.ask('value')], ['miss 2', 'shared 2']);
    assert.equal((await send(b, { path: '/mcp', ...legacy.compose('ping', {}, { id: 9 }) })).status, 200);

    await redis.command('FLUSHALL');
    await Promise.all([a.rejoined(), b.rejoined()]);
    assert.deepEqual([await a.ask('value'), await b.ask('value')], ['miss 2', 'shared 2']);
  });

  test('a replica that missed a write does not bring its old answer back', async (t) => {
    const { a, redis, upstream } = await stage(t);
    const replica = await startRedis(t, '--replicaof', '127.0.0.1', redis.port);
    await redis.command('CONFIG', 'SET', 'repl-diskless-sync-delay', 0);
    await eventually(async () => (await replica.command('KEYS', '*:answer:*')) !== '');
    const c = await joinFleet(t, replica.url, { upstream, config: CONFIG, alone: true });
    await c.log.next(ALONE); // it cannot write there
    await replica.command('REPLICAOF', '127.0.0.1', replica.port); // which cuts it off
    await a.ask('save');
    await replica.command('REPLICAOF', 'NO', 'ONE');
    await c.rejoined();
    assert.equal(await c.ask('value'), 'miss 2');
  });

  test('a full store takes no answers, but still carries writes', async (t) => {
    const { a, b, redis } = await stage(t);
    await redis.command('CONFIG', 'SET', 'maxmemory', 1);
    await a.ask('save');
    assert.deepEqual([await b.ask('value'), await a.ask('value')], ['miss 2', 'miss 2']);
    await b.log.next(/^warning: the shared store at .* is full/);
    const { joined, full, outages } = await b.fleet();
    assert.deepEqual({ joined, full, outages }, { joined: true, full: true, outages: 0 });
  });

  test('a store that evicts keeps the state of the fleet', async (t) => {
    const redis = await startRedis(t, '--maxmemory', '3mb', '--maxmemory-policy', 'volatile-lru');
    const { a, b, upstream } = await stage(t, { redis });
    upstream.tools.slow = () => JSON.stringify(randomBytes(100_000).toString('hex'));
    for (let n = 0; n < 40; n++) await a.ask('slow', { n });
    assert.match(await redis.command('INFO', 'stats'), /^evicted_keys:[1-9]/m);
    await redis.command('CONFIG', 'SET', 'maxmemory', 1); // which evicts every key that it may
    await a.ask('save');
    assert.deepEqual([await b.ask('value'), await b.ask('other')], ['miss 2', 'hit 1']);
    for (const proxy of [a, b]) {
      const { outages, resets, members } = await proxy.fleet();
      assert.deepEqual({ outages, resets, members }, { outages: 0, resets: 0, members: 2 });
    }
  });

  test('the user that the manual describes may do all that a proxy does', async (t) => {
    const [line] = /^ACL SETUSER .*/m.exec(readFileSync(repoPath('docs/fleet.md'), 'utf8'));
    const redis = await startRedis(t);
    assert.equal(await redis.command(...line.split(' ')), 'OK');
    const url = `redis://proxy:PASSWORD@127.0.0.1:${redis.port}/1`;
    const { a, b, upstream } = await stage(t, { redis: { url } });
    const first = a.ask('slow');
    const held = await upstream.held('slow');
    const second = b.ask('slow');
    await eventually(async () => (await b.fleet()).waits === 1);
    held.answer('3');
    assert.deepEqual([await first, await second], ['miss 3', 'shared 3']);
    await a.ask('save');
    assert.equal(await b.ask('value'), 'miss 2');
    assert.equal((await a.cache('purge')).status, 0);
    assert.equal(await redis.command('ACL', 'LOG'), '');

    // Some commands are for rare cases.
    const script = readFileSync(repoPath('proxy/fleet/fleet.lua'), 'utf8');
    for (const [, name] of script.matchAll(/call\('(\w+)'/g))
      assert.match(line, new RegExp(` \\+${name}\\b`, 'i'));
  });

  test('a damaged or foreign frame is a miss, and is replaced', async (t) => {
    const { a, b, redis, state } = await stage(t);
    const harms = [
      "redis.call('HSET', key, 'frame', frame:sub(1, -2) .. string.char((frame:byte(-1) + 1) % 256))",
      "redis.call('HSET', key, 'frame', 'EMP\\3' .. frame:sub(5))",
      "redis.call('HSET', key, 'frame', redis.call('HGET', ARGV[1], 'frame'))",
      "redis.call('SET', key, 'of another type')",
    ];
    const answers = async () => (await redis.command('KEYS', '*:answer:*')).split('\n');
    for (const [n, harm] of harms.entries()) {
      const known = await answers();
      await a.ask('value', { n });
      const key = await eventually(async () => (await answers()).find((name) => !known.includes(name)));
      await redis.command('EVAL', `local key = KEYS[1] local frame = redis.call('HGET', key, 'frame') ${harm}`, 1, key, known[0]);
      assert.equal(await b.ask('value', { n }), `miss ${state.value}`);
      await eventually(async () => (await b.fleet()).writes === n + 1);
    }
    const { refused_frames: refused, outages } = await b.fleet();
    assert.deepEqual([refused, outages], [3, 0]);
  });
});
