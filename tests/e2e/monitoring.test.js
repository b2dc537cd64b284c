// Health, metrics and the status page, the last in headless Chromium.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { test } from 'node:test';
import { openPage } from './support/browser.js';
import {
  eventually,
  modernClient,
  restClient,
  send,
  startProxy,
  stdioUpstream,
} from './support/index.js';

const MARKUP = '</script><img src=x onerror="document.title=1">\\\n';
const TOOLS = {
  height: '{"height": 7}',
  balance: '{}',
  broken: 'Error: no node',
  secret: '{}',
  [MARKUP]: '{}',
};
const CONFIG = '[endpoint height]\nttl = 1h\n[endpoint secret]\nhide = on\n';

async function callAll(rest, names) {
  for (const name of names) await rest.call(name);
}

test('/readyz follows the upstream, and /healthz does not', async (t) => {
  const upstream = await stdioUpstream(t, { tools: TOOLS });
  const proxy = await startProxy(t, { upstream });
  const status = async (path, method) => (await send(proxy, { path, method })).status;
  assert.deepEqual(
    [await status('/readyz'), await status('/readyz', 'HEAD'), await status('/readyz', 'POST')],
    [200, 200, 405],
  );

  upstream.down = true;
  await upstream.child.exit();
  await eventually(async () => (await status('/readyz')) === 503);
  assert.equal(await status('/healthz'), 200);
  assert.match((await send(proxy, { path: '/metrics' })).text, /^ergo_mcp_proxy_upstream_up 0$/m);

  upstream.down = false;
  await eventually(async () => (await status('/readyz')) === 200);
  assert.match(
    (await send(proxy, { path: '/metrics' })).text,
    /^ergo_mcp_proxy_upstream_restarts_total [1-9]/m,
  );
});

test('/metrics passes promtool, counts calls, and takes no label from a caller', async (t) => {
  const proxy = await startProxy(t, {
    upstream: await stdioUpstream(t, { tools: TOOLS }),
    config: CONFIG,
  });
  await callAll(restClient(proxy), [
    'height',
    'height',
    'height',
    'broken',
    'balance',
    'balance',
    MARKUP,
    'made_up',
    'secret',
  ]);
  await modernClient(proxy).call('made_up_too');

  const { text, headers } = await send(proxy, { path: '/metrics' });
  assert.match(headers['content-type'], /^text\/plain; version=0\.0\.4/);
  execFileSync('promtool', ['check', 'metrics'], { input: text });
  assert.doesNotMatch(text, /made_up|secret/);
  const lines = text.split('\n');
  for (const sample of [
    'calls_total{endpoint="height",outcome="hit"} 2',
    'calls_total{endpoint="height",outcome="miss"} 1',
    `calls_total{endpoint=${JSON.stringify(MARKUP)},outcome="bypass"} 1`,
    'calls_total{endpoint="",outcome="bypass"} 2',
    'call_duration_seconds_bucket{endpoint="height",outcome="hit",le="+Inf"} 2',
    'call_failures_total{endpoint="broken"} 1',
    'upstream_calls_total{endpoint="height"} 1',
    'repeated_calls_total{endpoint="balance"} 1',
  ])
    assert.ok(lines.includes(`ergo_mcp_proxy_${sample}`), sample);
  assert.match(text, /^ergo_mcp_proxy_cache_size_bytes [1-9]/m);
});

test('the status page', async (t) => {
  const upstream = await stdioUpstream(t, { tools: TOOLS, readOnly: true });
  const proxy = await startProxy(t, { upstream, config: `${CONFIG}[server]\napi_key = sesame` });
  const rest = restClient(proxy, { headers: { authorization: 'Bearer sesame' } });
  // MARKUP comes first: it is taken for a write, which would invalidate the stored height.
  await callAll(rest, [
    MARKUP,
    MARKUP,
    'height',
    'height',
    'height',
    'height',
    'balance',
    'balance',
  ]);

  const page = await openPage(t);
  const [faults, requests] = [[], []];
  page.on('pageerror', (error) => faults.push(error.message));
  page.on(
    'console',
    (message) => /Content.Security.Policy/.test(message.text()) && faults.push(message.text()),
  );
  page.on('request', (request) => requests.push(request.url()));
  const cells = (name) =>
    page.locator('#rows tr', { hasText: name }).locator('td').allTextContents();

  await t.test('holds no figures until it is given the key', async () => {
    const reply = await page.goto(`${proxy.url}/status`);
    assert.equal(reply.status(), 401);
    assert.doesNotMatch(await reply.text(), /balance|scripted/);
    await page.fill('#key', 'wrong');
    await page.press('#key', 'Enter');
    await page.getByText('That is not the key').waitFor();
    await page.fill('#key', 'sesame');
    await page.press('#key', 'Enter');
    await page.getByText('Upstream ready').waitFor();
    await page.reload();
    await page.getByText('Upstream ready').waitFor();
  });

  await t.test('has a row for each endpoint, and points out the repeated ones', async () => {
    assert.deepEqual((await cells('height')).slice(0, 3), ['heightttl 1h, normalize on, format json', '4', '75%']);
    assert.equal(await page.locator('#rows tr').count(), 4);
    assert.match(await page.textContent('#advice'), /balance: 1 of 2 calls/);
    assert.doesNotMatch(await page.textContent('#advice'), /height/);
  });

  await t.test('draws calls as they come', async () => {
    assert.match((await rest.call('height')).headers['cache-status'], /; hit;/);
    await page.locator('#chart .hit').first().waitFor();
    assert.equal((await cells('height'))[2], '80%');
  });

  await t.test('shows markup as text, also when the figures come within the page', async () => {
    await proxy.reload(CONFIG);
    assert.equal((await page.reload()).status(), 200);
    assert.ok((await page.locator('#rows code').allTextContents()).includes(MARKUP));
    assert.equal(await page.locator('img').count(), 0);
  });

  await t.test('fits a phone, and follows the color scheme', async () => {
    await page.setViewportSize({ width: 360, height: 740 });
    assert.equal(await page.evaluate('document.documentElement.scrollWidth'), 360);
    const background = () => page.evaluate('getComputedStyle(document.body).backgroundColor');
    const light = await background();
    await page.emulateMedia({ colorScheme: 'dark' });
    assert.notEqual(await background(), light);
  });

  await t.test('says when the upstream, or the proxy, is gone', async () => {
    upstream.down = true;
    await upstream.child.exit();
    await page.getByText('Upstream down').waitFor();
    await proxy.stop();
    await page.getByText('The proxy does not answer').waitFor();
  });

  assert.deepEqual(faults, []);
  assert.deepEqual(
    requests.filter((url) => !url.startsWith(`${proxy.url}/status`)),
    [],
  );
});
