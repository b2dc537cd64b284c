// Failures that look like answers: no_cache_match, and a watch as the upstream's health check.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import {
  modernClient,
  respond,
  restClient,
  restUpstream,
  runProxy,
  SAMPLE,
  send,
  startProxy,
  stdioUpstream,
  tempDir,
} from './support/index.js';

const CONFIG = `[watch tip]\nendpoint = height\nevery = 1h\nhealth = on
  [endpoint balance]\nttl = 1ms\nstale_if_error = 1h\n[endpoint token]\nttl = 1h`;

// While its node is down, this server answers `balance` with zero, and only `height` fails openly.
async function chain(t, options) {
  const node = { isUp: true, ...options };
  const amount = () => `{"erg": ${node.isUp ? 10.9 : 0}}`;
  const height = () => (node.isUp ? '7' : 'Error: the node is down');
  const upstream = await stdioUpstream(t, { tools: { height, balance: amount, token: amount } });
  const proxy = await startProxy(t, { upstream, config: CONFIG });
  const client = modernClient(proxy);
  const ask = async (name, args) => {
    const { outcome, envelope } = await client.call(name, args);
    const marks = ['stale', 'suspect'].filter((mark) => envelope.meta[mark]);
    return [outcome, envelope.data.erg, ...marks].join(' ');
  };
  const metrics = async () => (await send(proxy, { path: '/metrics' })).text;
  return { node, upstream, proxy, ask, metrics };
}

test('an answer from an outage is marked and not stored', async (t) => {
  const { node, ask, metrics } = await chain(t);
  assert.equal(await ask('token', { id: 1 }), 'miss 10.9');
  node.isUp = false;
  assert.equal(await ask('token'), 'miss 0 suspect');
  assert.equal(await ask('token', { id: 1 }), 'hit 10.9');
  assert.match(await metrics(), /^ergo_mcp_proxy_watch_up\{watch="tip"\} 0$/m);
  assert.match(await metrics(), /^ergo_mcp_proxy_upstream_healthy 0$/m);
  node.isUp = true;
  assert.deepEqual([await ask('token'), await ask('token')], ['miss 10.9', 'hit 10.9']);
  assert.match(await metrics(), /^ergo_mcp_proxy_upstream_healthy 1$/m);
});

test('the stored answer is served in its place, and at once from then on', async (t) => {
  const { node, upstream, proxy, ask } = await chain(t);
  await ask('balance');
  await proxy.stored();
  await proxy.cache('list'); // takes longer than the ttl
  node.isUp = false;
  assert.equal(await ask('balance'), 'stale 10.9 stale');
  assert.equal(await ask('balance'), 'stale 10.9 stale');
  assert.equal(upstream.calls('balance').length, 2);
});

test('a watch that worked before a restart checks answers after it', async (t) => {
  const { node, proxy, ask } = await chain(t);
  await ask('balance');
  node.isUp = false;
  await proxy.restart();
  assert.equal(await ask('token'), 'miss 0 suspect');
});

test('a watch that has never succeeded checks nothing, and is loud', async (t) => {
  const { node, proxy, ask } = await chain(t, { isUp: false });
  await proxy.log.next(/^error: watch tip has never succeeded/);
  assert.deepEqual([await ask('token'), await ask('token')], ['miss 0', 'hit 0']);
  node.isUp = true;
  await proxy.reload(CONFIG.replace('1h', '2h'));
  await ask('balance');
  assert.equal(await ask('token'), 'miss 10.9');
});

test('what was stored before its first success is dropped, also after a restart', async (t) => {
  const { node, proxy, ask } = await chain(t, { isUp: false });
  await proxy.log.next(/^error: watch tip has never succeeded/);
  assert.deepEqual([await ask('token'), await ask('token')], ['miss 0', 'hit 0']);
  node.isUp = true;
  await proxy.restart();
  await ask('balance');
  assert.equal(await ask('token'), 'miss 10.9');
});

test('check --connect fails on a watch that fails', async (t) => {
  const file = join(tempDir(t), 'proxy.conf');
  writeFileSync(file, `[upstream]\ncommand = ${SAMPLE.command}\n[watch tip]\nendpoint = absent`);
  const { status, stderr } = await runProxy(['check', '--connect', '-c', file]);
  assert.equal(status, 1);
  assert.match(stderr, /watch tip failed/);
});

test('an answer that matches no_cache_match is suspect', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { holders: '{"total": 2005}' } });
  const config = '[endpoint holders]\nttl = 1h\nstale_if_error = 1h\nno_cache_match = "total": 0';
  const proxy = await startProxy(t, { upstream, config });
  const rest = restClient(proxy);
  await rest.call('holders');
  await proxy.stored();
  upstream.tools.holders = '{"total": 0}';
  const warm = (await rest.call('holders', {}, { query: { _refresh: 1 } })).envelope;
  assert.deepEqual([warm.data.total, warm.meta.stale], [2005, true]);
  const cold = await modernClient(proxy).call('holders', { other: 1 });
  assert.equal(cold.envelope.data.total, 0);
  assert.match(cold.envelope.meta.suspect, /may be empty or incomplete/);
  assert.equal(cold.result._meta['ergo-mcp-proxy/suspect'], cold.envelope.meta.suspect);
});

test("a gateway's 404 is the upstream failing", async (t) => {
  const upstream = await restUpstream(t, { tools: { token: { id: 1 } } });
  const proxy = await startProxy(t, { upstream, config: '[endpoint *]\nttl = 1h\nnot_found_ttl = 1h' });
  for (const [body, type] of [
    ['<html><h1>404 Not Found</h1></html>', 'text/html'],
    ['404 page not found', 'text/plain'],
  ]) {
    upstream.intercept = (request, response) => {
      respond(response, 404, body, type);
      return true;
    };
    assert.equal((await restClient(proxy).call('token')).status, 502);
  }
  upstream.intercept = undefined;
  assert.equal((await restClient(proxy).call('token')).status, 200);
});
