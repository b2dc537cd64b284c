// `stats`: figures for each server, which outlive the proxies that counted them.
import assert from 'node:assert/strict';
import { existsSync, readFileSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as delay } from 'node:timers/promises';
import { eventually, httpUpstream, modernClient, runProxy, startProxy, stdioUpstream, tempDir } from './support/index.js';

const CACHED = '[endpoint get]\nttl = 1h\n';
const stats = (dir, ...flags) => runProxy(['stats', '--cache-dir', dir, ...flags]);
const figures = async (dir) => JSON.parse((await stats(dir, '--json')).stdout);

test('processes add up, with a row for each server and no secret', async (t) => {
  const cacheDir = tempDir(t);
  const local = await stdioUpstream(t, { tools: { get: () => delay(200, '{"a": 1}') } });
  const remote = await httpUpstream(t, { tools: { get: '{"a": 1}' } });
  const start = (args) => startProxy(t, { upstream: { args }, config: CACHED, cacheDir, defaults: true });
  const proxies = await Promise.all([[...local.args, '--key=hush'], [...local.args, '--key=hush'], ['--url', `${remote.url}?key=hush`]].map(start));
  for (const [n, proxy] of proxies.entries()) for (let i = 0; i < 3; i++) await modernClient(proxy).call('get', { n });
  await Promise.all(proxies.map((proxy) => proxy.stop()));
  await proxies[0].cache('purge');

  const rows = (await figures(cacheDir)).sort((a, b) => b.calls - a.calls);
  assert.deepEqual(rows.map(({ source, calls, hits }) => [source, calls, hits]), [['node', 6, 4], [new URL(remote.url).origin, 3, 2]]);
  assert.ok(rows[0].saved_ms > 200, `${rows[0].saved_ms}`);
  const { stdout } = await stats(cacheDir);
  assert.match(stdout, new RegExp(`^ +6 +4 +0 .* ${rows[0].name} \\(node\\)$`, 'm'));
  assert.match(stdout, /^ +9 +6 +0 .* all$/m);
  assert.doesNotMatch(stdout + readFileSync(join(cacheDir, 'stats.json')), /hush/);
});

test('pages and queries count as sent, so a loss shows', async (t) => {
  const rows = JSON.stringify(Array.from({ length: 400 }, (_, id) => id * 7919));
  const upstream = await stdioUpstream(t, { tools: { get: rows } });
  const proxy = await startProxy(t, { upstream, config: `${CACHED}max_tokens = 500` });
  const client = modernClient(proxy);
  const first = (await client.call('get')).envelope;
  const sent = [first, (await client.call('proxy_query', { cursor: first.meta.omitted[0].cursor, query: 'sum(@)' })).envelope];
  for (let page = first; page.meta.omitted; sent.push(page)) page = (await client.call('proxy_read_more', { cursor: page.meta.omitted[0].cursor })).envelope;
  await proxy.stop();

  const [row] = await figures(proxy.cacheDir);
  assert.deepEqual([row.calls, row.hits, row.pages_and_queries], [1, 0, sent.length - 1]);
  assert.equal(row.sent_tokens, sent.reduce((sum, { meta }) => sum + meta.token_estimate, 0));
  assert.ok(row.server_tokens > 500 && row.server_tokens < row.sent_tokens && row.saved_ms <= 0, JSON.stringify(row));
  assert.match((await stats(proxy.cacheDir)).stdout, / \+\d+\.\d% /);
});

test('a hit writes nothing, and a running proxy saves its figures by itself', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { get: '{"a": 1}' } });
  const proxy = await startProxy(t, { upstream, config: CACHED, defaults: true });
  const client = modernClient(proxy);
  await client.call('get');
  await eventually(() => existsSync(join(proxy.cacheDir, 'stats.json')));
  const [miss] = await figures(proxy.cacheDir);

  const changed = () => readdirSync(proxy.cacheDir).filter((name) => name !== 'lock.mdb').map((name) => statSync(join(proxy.cacheDir, name)).mtimeMs);
  const before = changed();
  assert.equal((await client.call('get')).outcome, 'hit');
  assert.deepEqual(changed(), before);
  await proxy.stop();
  const [both] = await figures(proxy.cacheDir);
  assert.deepEqual([both.calls, both.hits, both.server_tokens], [2, 1, 2 * miss.server_tokens]);
  assert.ok(both.sent_tokens > 2 * miss.sent_tokens, "the hit's note counts");
});

test('without figures it says so, and a damaged file starts anew', async (t) => {
  const cacheDir = tempDir(t);
  assert.match((await stats(cacheDir)).stdout, /^No calls have been counted in /);
  assert.deepEqual([await figures(cacheDir), readdirSync(cacheDir)], [[], []]);

  const proxy = await startProxy(t, { upstream: await stdioUpstream(t, { tools: { get: '1' } }), cacheDir });
  writeFileSync(join(cacheDir, 'stats.json'), '[{"id":');
  const { status, stderr } = await stats(cacheDir);
  assert.equal(status, 1);
  assert.match(stderr, /damaged/);
  await modernClient(proxy).call('get');
  await proxy.stop();
  assert.equal((await figures(cacheDir))[0].calls, 1);
});

test('servers that differ only in their names get a row each', async (t) => {
  const cacheDir = tempDir(t);
  const upstream = await httpUpstream(t, { tools: { get: '1' } });
  const file = join(cacheDir, 'stats.json');
  for (const name of ['earlier', 'later']) {
    const proxy = await startProxy(t, { upstream, cacheDir });
    await modernClient(proxy).call('get');
    await proxy.stop();
    writeFileSync(file, readFileSync(file, 'utf8').replace('scripted', name));
  }
  assert.deepEqual((await figures(cacheDir)).map(({ name, calls }) => [name, calls]), [['later', 1], ['earlier', 1]]);
});
