// A write holds though it is cancelled, its proxy dies, or the store cannot be written.
import assert from 'node:assert/strict';
import { chmodSync, chownSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { joinFleet, outcomeIn } from './support/fleet.js';
import { HOLD, httpUpstream, modernClient, restClient, startProxy, tempDir } from './support/index.js';
import { startRedis } from './support/redis.js';

const CONFIG = '[server]\ndrain_timeout = 1ms\n[endpoint get other]\nttl = 1h\nscope = shared\n[endpoint set]\ninvalidates = get\n';

async function read(proxy, name = 'get') {
  const reply = await restClient(proxy).call(name);
  await proxy.stored();
  return `${outcomeIn(reply)} ${reply.envelope.data}`;
}

async function server(t) {
  const state = { value: 1 };
  const get = () => String(state.value);
  return { state, upstream: await httpUpstream(t, { tools: { get, other: get, set: HOLD } }) };
}

// Each gives a function that starts one more proxy.
const GROUPS = {
  'on one store': (t, upstream) => {
    const cacheDir = tempDir(t);
    return () => startProxy(t, { upstream, config: CONFIG, cacheDir });
  },
  'in a fleet': async (t, upstream) => {
    const { url } = await startRedis(t);
    return () => joinFleet(t, url, { upstream, config: CONFIG });
  },
};

const FAULTS = {
  'is cancelled': ({ writing, upstream }) => (writing.abort(), upstream.next('notifications/cancelled')),
  'loses its connection': ({ writing, held }) => (held.channel.response.destroy(), writing),
  'loses its proxy to SIGKILL': ({ writer }) => writer.crash().then(() => writer.start()),
  'loses its proxy to SIGTERM': ({ writer }) => writer.restart(),
};

for (const [group, prepare] of Object.entries(GROUPS)) {
  describe(group, { concurrency: 2 }, () => {
    for (const [fault, cause] of Object.entries(FAULTS)) {
      test(`a write that ${fault} may still be carried out`, async (t) => {
        const { state, upstream } = await server(t);
        const start = await prepare(t, upstream);
        const [writer, reader] = [await start(), await start()];
        assert.equal(await read(reader), 'miss 1');
        const writing = modernClient(writer).call('set');
        writing.catch(() => {});
        const held = await upstream.held('set');
        await read(reader);
        await cause({ writer, writing, held, upstream });
        const all = [reader, writer, await start()];
        for (const proxy of all) await read(proxy);
        state.value = 2;
        for (const proxy of all) assert.equal(await read(proxy), 'miss 2');
        assert.deepEqual([await read(reader, 'other'), await read(reader, 'other')], ['miss 2', 'hit 2']);
      });
    }

    test('answers are stored again once the write is answered, but none that was asked for before', async (t) => {
      const { state, upstream } = await server(t);
      const start = await prepare(t, upstream);
      const [writer, reader] = [await start(), await start()];
      const writing = restClient(writer).call('set');
      const held = await upstream.held('set');
      const { get } = upstream.tools;
      upstream.tools.get = HOLD;
      const early = read(reader);
      const old = await upstream.held('get');
      upstream.tools.get = get;
      state.value = 2;
      held.answer('2');
      await writing;
      old.answer('1');
      assert.deepEqual([await early, await read(reader), await read(reader)], ['miss 1', 'miss 2', 'hit 2']);
    });
  });
}

test('a write that was never sent keeps nothing from being stored', async (t) => {
  const { upstream } = await server(t);
  const config = `${CONFIG}[upstream]\nmax_concurrent = 1\nmax_queued = 0\n[endpoint slow]\nwrites = off`;
  upstream.tools.slow = HOLD;
  const proxy = await startProxy(t, { upstream, config });
  const slow = restClient(proxy).call('slow');
  const held = await upstream.held('slow');
  assert.equal((await restClient(proxy).call('set')).status, 503);
  held.answer('0');
  await slow;
  assert.deepEqual([await read(proxy), await read(proxy)], ['miss 1', 'hit 1']);
});

test('a machine that goes down after a write loses the cache, and one that is shut down does not', async (t) => {
  const { upstream } = await server(t);
  upstream.tools.set = '0';
  const proxy = await startProxy(t, { upstream, config: CONFIG });
  const note = join(proxy.cacheDir, 'store.unsynced');
  async function reboot(end) {
    await restClient(proxy).call('set');
    await end();
    if (existsSync(note)) writeFileSync(note, 'old boot');
    return read(await proxy.start(), 'other');
  }
  await read(proxy, 'other');
  assert.equal(await reboot(() => proxy.stop()), 'hit 1');
  assert.equal(await reboot(() => proxy.crash()), 'miss 1');
});

test('a proxy that caches nothing leaves the store alone, until another one caches', async (t) => {
  const { state, upstream } = await server(t);
  upstream.tools.set = () => String(++state.value);
  const plain = await startProxy(t, { upstream, defaults: true });
  const file = () => readFileSync(join(plain.cacheDir, 'data.mdb'));
  const write = () => restClient(plain).call('set');
  await plain.stored();
  await write();
  const before = file();
  for (let i = 0; i < 5; i++) await write();
  assert.ok(file().equals(before));

  const { set } = upstream.tools;
  upstream.tools.set = HOLD;
  const writing = write();
  const held = await upstream.held('set');
  const caching = await startProxy(t, { upstream, config: CONFIG, cacheDir: plain.cacheDir });
  assert.equal(await read(caching), 'miss 7');
  held.answer(set());
  await writing;
  assert.deepEqual([await read(caching), await read(caching)], ['miss 8', 'hit 8']);
  await caching.stop();
  upstream.tools.set = set;
  await write();
  assert.equal(await read(await caching.start()), 'miss 9');
});

test('nothing is served from a cache directory that has been deleted', async (t) => {
  const { state, upstream } = await server(t);
  const proxy = await startProxy(t, { upstream, config: CONFIG });
  assert.equal(await read(proxy), 'miss 1');
  rmSync(proxy.cacheDir, { recursive: true, maxRetries: 3 });
  state.value = 2;
  await startProxy(t, { upstream, config: CONFIG, cacheDir: proxy.cacheDir });
  assert.equal((await restClient(proxy).call('get')).envelope.data, 2);
});

// Root has to give up its right to ignore modes and owners.
const IS_ROOT = process.getuid() === 0;
const UNPRIVILEGED = IS_ROOT ? ['setpriv', '--bounding-set=-dac_override,-fowner'] : [];

for (const [name, owner] of [['read-only', process.getuid()], ["another user's", 65534]]) {
  test(`a write that passes while the store is ${name} holds after a restart`, { skip: owner === 65534 && !IS_ROOT }, async (t) => {
    const { state, upstream } = await server(t);
    upstream.tools.set = () => String(++state.value);
    const env = { XDG_STATE_HOME: tempDir(t), STATE_DIRECTORY: undefined };
    const proxy = await startProxy(t, { upstream, config: CONFIG, env });
    function allow(mode, uid) {
      for (const file of [...readdirSync(proxy.cacheDir), '.']) {
        chmodSync(join(proxy.cacheDir, file), mode);
        chownSync(join(proxy.cacheDir, file), uid, process.getgid());
      }
    }
    async function whileReadOnly(work) {
      await proxy.stop();
      allow(0o555, owner);
      await proxy.start({ wrapper: UNPRIVILEGED });
      await proxy.log.next(/^warning: cannot use the store/);
      await work();
      await proxy.crash();
      allow(0o700, process.getuid());
      await proxy.start({ wrapper: [] });
    }
    assert.equal(await read(proxy), 'miss 1');
    await whileReadOnly(() => restClient(proxy).call('get'));
    assert.equal(await read(proxy), 'hit 1');
    await whileReadOnly(() => restClient(proxy).call('set'));
    await proxy.log.next(/^warning: the store in .* may have missed a write/);
    assert.equal(await read(proxy), 'miss 2');
    await proxy.restart();
    assert.equal(await read(proxy), 'hit 2');
  });
}
