// The store under a running proxy: its commands, its size, crashes and damage.
// $TRIALS repeats the kills and the damage.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import {
  httpUpstream,
  modernClient,
  restClient,
  runProxy,
  seeded,
  startProxy,
  stdioUpstream,
  tempDir,
} from './support/index.js';

const TRIALS = Number(process.env.TRIALS ?? 4);
const CONFIG = '[endpoint *]\nttl = 1h\nwrites = off\n';

const answerTo = ({ n, size = 1000 }) => ({ n, text: `${n} `.repeat(size).slice(0, size) });
const TOOLS = { a: ({ args }) => JSON.stringify(answerTo(args)), b: '{}' };

// Calls the tool, checks its answer, and gives whether that was a hit.
async function isHit(proxy, args) {
  const { envelope, headers } = await restClient(proxy).call('a', args);
  assert.deepEqual(envelope.data, answerTo(args));
  return headers['cache-status'].includes('hit');
}

const stage = async (t, config = '', options) =>
  startProxy(t, {
    upstream: await stdioUpstream(t, { tools: TOOLS }),
    config: CONFIG + config,
    ...options,
  });
const statsOf = async (proxy) => JSON.parse((await proxy.cache('stats', '--json')).stdout);

test('stats, list and purge work on a running proxy, at once', async (t) => {
  const proxy = await stage(t);
  for (const n of [1, 2]) await isHit(proxy, { n });
  await restClient(proxy).call('b');
  await proxy.stored();
  assert.match((await proxy.cache('stats')).stdout, /^a +2 +0 .*\nb +1 /m);
  assert.deepEqual(
    JSON.parse((await proxy.cache('list', 'b*', '--json')).stdout).map((row) => row.endpoint),
    ['b'],
  );

  assert.equal((await proxy.cache('purge', 'a')).stdout, 'Purged 2 entries\n');
  assert.equal(await isHit(proxy, { n: 1 }), false);
  assert.match((await restClient(proxy).call('b')).headers['cache-status'], /hit/);
  for (const name of ['.', ...readdirSync(proxy.cacheDir)]) {
    assert.equal(statSync(join(proxy.cacheDir, name)).mode & 0o077, 0, name);
  }
});

test('each command names its directory, and a purge fails where there is no store', async (t) => {
  const proxy = await stage(t);
  await isHit(proxy, { n: 1 });
  await proxy.stored();
  const [{ key }] = JSON.parse((await proxy.cache('list', '--json')).stdout);
  const home = tempDir(t);
  const env = { XDG_CACHE_HOME: home, CACHE_DIRECTORY: undefined };
  for (const [status, ...words] of [[0, 'stats'], [0, 'list'], [1, 'show', key], [1, 'purge'], [1, 'purge', 'a', '--json']]) {
    const here = await proxy.cache(...words);
    assert.ok(here.status === 0 && (here.stdout + here.stderr).includes(proxy.cacheDir), here.stderr);
    const elsewhere = await runProxy(['cache', ...words], { env });
    assert.equal(elsewhere.status, status);
    assert.ok(elsewhere.stderr.includes(`there is no store in ${home}/ergo-mcp-proxy`), elsewhere.stderr);
    assert.doesNotMatch(elsewhere.stdout, /purged/i);
  }
  assert.deepEqual(readdirSync(home), []);
});

for (const name of ['lock.mdb', 'data.mdb']) {
  test(`writes and purges hold when ${name} is deleted under a running proxy`, async (t) => {
    let value = 0;
    const upstream = await httpUpstream(t, { tools: { get: () => `${value}`, set: () => `${++value}` } });
    const options = { upstream, config: '[endpoint get]\nttl = 1h\nscope = shared\n[endpoint set]\ninvalidates = get' };
    const one = await startProxy(t, options);
    async function read(proxy) {
      const { data } = (await restClient(proxy).call('get')).envelope;
      await proxy.stored();
      return data;
    }
    await read(one);
    rmSync(join(one.cacheDir, name));
    const other = await startProxy(t, { ...options, cacheDir: one.cacheDir });
    for (let turn = 0; turn < 10; turn++) {
      const [writer, reader] = turn % 2 ? [one, other] : [other, one];
      await restClient(writer).call('set');
      assert.equal(await read(reader), value);
    }
    value++;
    rmSync(join(one.cacheDir, 'lock.mdb'));
    assert.equal((await one.cache('purge')).stdout, 'Purged 1 entry\n');
    assert.deepEqual([await read(one), await read(other)], [value, value]);
  });
}

test('a large entry in demand is served whole from its copy, until it is purged', async (t) => {
  const proxy = await stage(t);
  const args = { n: 1, size: 3 << 20 };
  await isHit(proxy, args);
  await proxy.stored();
  for (let turn = 0; turn < 6; turn++) {
    assert.ok(await isHit(proxy, args));
    const { envelope, result } = await modernClient(proxy).call('a', args);
    assert.deepEqual([envelope.data, result.structuredContent], [answerTo(args), envelope]);
  }
  await proxy.cache('purge');
  assert.equal(await isHit(proxy, args), false);
});

test('max_size holds, and an entry in use outlasts ten times as much', async (t) => {
  const proxy = await stage(t, '[cache]\nmax_size = 1M\n');
  await isHit(proxy, { n: 0 });
  for (let n = 1; n <= 500; n++) {
    await isHit(proxy, { n, size: 10_000 });
    if (n % 5 === 0) assert.ok(await isHit(proxy, { n: 0 }), `after ${n}`);
  }
  const { bytes, disk_bytes: disk } = await statsOf(proxy);
  t.diagnostic(`in use ${bytes}, on disk ${disk}`);
  assert.ok(bytes <= 1 << 20 && disk <= 3 << 20);
});

for (const [fault, config, options] of [
  ['a value over half of max_size', '[cache]\nmax_size = 256K\n'],
  ['a full disk', '', { wrapper: ['prlimit', '--fsize=131072'] }],
  ['a directory that cannot be made', '', { cacheDir: '/dev/null/cache' }],
]) {
  test(`${fault} fails no call, and is logged once`, async (t) => {
    const proxy = await stage(t, config, options);
    for (const n of [1, 2, 3]) await isHit(proxy, { n, size: 200_000 });
    await proxy.stop();
    assert.equal(
      proxy.log.items.filter((line) => /^warning: .*stored/.test(line)).length,
      1,
      proxy.log.tail(),
    );
  });
}

test('after kill -9 amid writes, the store opens whole', async (t) => {
  const random = seeded(1);
  const proxy = await stage(t, '[cache]\nmax_size = 2M\n');
  const argsOf = (n) => ({ n, size: 100 + ((n * 7919) % 20_000) });
  let hits = 0;
  for (let trial = 0; trial < TRIALS; trial++) {
    const all = Array.from({ length: 40 }, (_, i) => argsOf(40 * trial + i));
    const calls = all.map((args) => restClient(proxy).call('a', args));
    await calls[random(40)];
    if (trial === 0) await proxy.stored(); // so that some entry is sure to outlast a kill
    await proxy.crash();
    await proxy.start();
    for (const args of all) hits += await isHit(proxy, args);
    assert.doesNotMatch(proxy.log.items.join('\n'), /damaged/);
  }
  assert.ok(hits > 0);
});

test('a damaged store gives no wrong answer, and the proxy starts', async (t) => {
  const random = seeded(2);
  const noise = (size) => Buffer.from(Array.from({ length: size }, () => random(256)));
  const harms = [
    (bytes) => noise(bytes.length),
    (bytes) => bytes.subarray(0, random(bytes.length)),
    (bytes) => (noise(4096).copy(bytes, 4096 * random(bytes.length / 4096)), bytes),
    (bytes) => ((bytes[bytes.lastIndexOf('17 17 17')] ^= 1), bytes),
  ];
  const proxy = await stage(t);
  const file = join(proxy.cacheDir, 'data.mdb');
  let setAside = 0;
  for (let trial = 0; trial <= TRIALS; trial++) {
    for (let n = 0; n < 60; n++) await isHit(proxy, { n: n % 30 });
    await proxy.stop();
    setAside += proxy.log.items.some((line) => line.includes('damaged.mdb'));
    writeFileSync(file, harms[trial % harms.length](readFileSync(file)));
    await proxy.start();
  }
  t.diagnostic(`${setAside} of ${TRIALS} were set aside`);
  assert.ok(setAside > 0);
});

test('a store of a newer format is left as it is', async (t) => {
  const proxy = await stage(t);
  await isHit(proxy, { n: 1 });
  await proxy.stop();
  writeFileSync(join(proxy.cacheDir, 'store.format'), 'ergo-mcp-proxy store 3\n');
  const before = readFileSync(join(proxy.cacheDir, 'data.mdb'));
  await proxy.start();
  await proxy.log.next(/newer/);
  assert.equal(await isHit(proxy, { n: 1 }), false);
  assert.equal((await proxy.cache('purge')).status, 1);
  await proxy.stop();
  assert.ok(before.equals(readFileSync(join(proxy.cacheDir, 'data.mdb'))));
});
