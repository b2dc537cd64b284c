// What the status page says is wrong, and what it says was saved, in headless Chromium.
// monitoring.test.js has the page's basics.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { openPage } from './support/browser.js';
import {
  eventually,
  HOLD,
  httpUpstream,
  modernClient,
  restClient,
  send,
  startProxy,
  stdioUpstream,
  tempDir,
} from './support/index.js';
import { authorizationServer, protect } from './support/oauth.js';

const snapshot = async (proxy) => (await send(proxy, { path: '/status?format=json' })).json;
const statsOf = async (proxy, name) => (await snapshot(proxy)).endpoints.find((e) => e.name === name);
const metrics = async (proxy) => (await send(proxy, { path: '/metrics' })).text;

test('the status page says what is wrong', async (t) => {
  const page = await openPage(t);
  const faults = [];
  page.on('pageerror', (error) => faults.push(error.message));
  const shows = (selector, hasText) => page.locator(selector, { hasText }).waitFor();
  const drops = (selector, hasText) => page.locator(selector, { hasText }).waitFor({ state: 'detached' });
  const cells = (name) => page.locator('#rows tr', { hasText: name }).locator('td').allTextContents();

  async function open(t, tools, config = '') {
    const upstream = await stdioUpstream(t, { tools });
    const proxy = await startProxy(t, { upstream, config });
    const load = () => page.goto(`${proxy.url}/status`);
    await load();
    return { upstream, proxy, load, rest: restClient(proxy) };
  }

  await t.test('a tool that fails behind stale answers, until it works again', async (t) => {
    const config = '[endpoint height]\nttl = 1ms\nstale_if_error = 1h\n';
    const { upstream, proxy, rest, load } = await open(t, { height: '7' }, config);
    await rest.call('height');
    await proxy.stored();
    const before = await statsOf(proxy, 'height');
    upstream.tools.height = 'Error: the node is <b>gone</b>';
    assert.equal((await rest.call('height')).envelope.data, 7);
    await load();
    await shows('#troubles li', /1 tool is failing.*height 502 at .*the node is <b>gone<\/b>/);
    const row = await cells('height');
    assert.deepEqual([row[1], row[2], row[8]], ['2', '0%', '1']);
    assert.match(row[9], /^Failing now · 502 at .*\d\d:\d\d:\d\d: .*1 call got a stale answer/);
    assert.equal((await statsOf(proxy, 'height')).answers, before.answers);
    assert.match(await metrics(proxy), /_endpoint_failing\{endpoint="height"\} 1/);

    upstream.tools.height = '8';
    await rest.call('height');
    await drops('#troubles li', 'failing');
    assert.match((await cells('height'))[9], /^Last failure · 502/);
  });

  await t.test('a 404 neither starts nor ends a failure, and a suspect answer is not called one', async (t) => {
    const failure = (code) => JSON.stringify({ success: false, error: { code, message: `it is ${code}` } });
    const config = '[endpoint get_box]\nttl = 1h\nno_cache_match = "value":0\n';
    const { upstream, proxy, rest, load } = await open(t, { get_box: '' }, config);
    async function troublesAfter(answer, status) {
      upstream.tools.get_box = answer;
      assert.equal((await rest.call('get_box')).status, status);
      await load();
      return page.textContent('#troubles');
    }
    assert.equal(await troublesAfter(failure(404), 404), '');
    assert.match(await troublesAfter(failure(502), 502), /1 tool is failing.*it is 502/);
    assert.match(await troublesAfter(failure(404), 404), /1 tool is failing.*it is 502/);
    assert.match(await troublesAfter('{"value":0}', 200), /^1 tool is suspect/);
    assert.doesNotMatch(await page.innerText('main'), /failing/i);
    assert.equal(await troublesAfter('{"value":1}', 200), '');

    await rest.call('get_box');
    await send(proxy, { path: '/get_box?_refresh=1' });
    await shows('#rows .note', /^Missed: new.* \(5\); refresh.* \(1\) · Not stored: a failure \(3\); .*no-cache \(1\)$/);
  });

  for (const processes of [1, 2])
    await t.test(`the tools that a dead child failed clear when it is back, of ${processes}`, async (t) => {
      const tools = { get_held: HOLD, get_broken: 'Error: no node' };
      const { upstream, proxy, rest, load } = await open(t, tools, `[upstream]\nprocesses = ${processes}\n`);
      await rest.call('get_broken');
      const call = rest.call('get_held');
      await (await upstream.held('get_held')).channel.exit(1);
      assert.equal((await call).status, 503);
      await eventually(async () => !(await statsOf(proxy, 'get_held')).failing);
      await load();
      await shows('#troubles li', /1 tool is failing.*get_broken/);
      assert.match((await cells('get_held'))[9], /^Last failure · 503/);
    });

  await t.test('the tools that were suspect in an outage clear when the health check works', async (t) => {
    const config = '[watch node]\nendpoint = height\nevery = 1s\nhealth = on\n[endpoint get_box]\nttl = 1h\n';
    const { upstream, rest } = await open(t, { height: '7', get_box: '[]' }, config);
    await shows('#watches tbody tr', 'working');
    upstream.tools.height = 'Error: no node';
    await rest.call('get_box');
    await shows('#troubles li', '1 tool is suspect');
    upstream.tools.height = '8';
    await drops('#troubles li', 'tool is suspect');
  });

  await t.test('a poll that hangs, and a key that needs a restart', async (t) => {
    const config = '[watch tip]\nendpoint = height\nevery = 1s\n';
    const { upstream, proxy } = await open(t, { height: '7' }, config);
    await proxy.reload(`${config}[cache]\nnamespace = other\n`);
    upstream.tools.height = HOLD;
    await shows('#troubles li', /A restart is needed.*namespace/);
    assert.match(await metrics(proxy), /_config_needs_restart 1/);
    await shows('#watches tbody tr', /not answering for [\d.]+ s/);
    await shows('#troubles li', 'The watch tip is not answering');
    upstream.tools.height = '7';
    await proxy.reload(config);
    await shows('#watches tbody tr', 'working');
    assert.equal(await page.textContent('#troubles'), '');
  });

  await t.test('a watch, a refused reload, unknown tools and a restart', async (t) => {
    const config = '[watch tip]\nendpoint = height\nevery = 1s\n';
    const { upstream, proxy, rest } = await open(t, { height: '7' }, config);
    await shows('#watches tbody tr', /tip.*working.*\d\d:\d\d:\d\d/);
    assert.equal(await page.locator('#troubles li').count(), 0);

    upstream.tools.height = 'Error: no node';
    await proxy.reload('[cache]\nmax_sise = 1G\n', 'not reloaded');
    for (const name of ['hieght', '<i>', 'hieght']) await rest.call(name);
    await modernClient(proxy).call('over_mcp');
    await shows('#troubles li', /The watch tip is failing.*no node/);
    await shows('#watches tbody tr', /failing.*no node/);
    await shows('#troubles li', /A reload was refused.*max_sise/);
    await shows('#troubles li', /4 calls to unknown tools.*: over_mcp, hieght, <i>$/);
    assert.match(await metrics(proxy), /_config_last_reload_successful 0/);

    await proxy.reload('');
    await upstream.child.exit(3);
    await shows('#troubles li', /was restarted.*status 3/);
    await drops('#troubles li', 'reload');
  });

  await t.test('a frozen child, but not one that is at work', async (t) => {
    const busy = await open(t, { slow: HOLD });
    const slow = busy.rest.call('slow');
    const held = await busy.upstream.held('slow');

    const { upstream, proxy, rest } = await open(t, { height: '7' }, '[endpoint height]\ntimeout = 100ms\n');
    process.kill(upstream.child.pid, 'SIGSTOP');
    try {
      assert.equal((await rest.call('height')).status, 504);
      await shows('#troubles li', 'The child is frozen');
      assert.match(await metrics(proxy), /_upstream_frozen 1/);
      assert.equal((await send(proxy, { path: '/readyz' })).status, 503);
    } finally {
      process.kill(upstream.child.pid, 'SIGCONT');
    }
    await drops('#troubles li', 'frozen');

    assert.equal((await snapshot(busy.proxy)).upstream.frozen_ms, 0);
    held.answer('1');
    assert.equal((await slow).status, 200);
  });

  await t.test('a sign-in that is needed, with its command', async (t) => {
    const upstream = protect(await httpUpstream(t, { tools: {} }), await authorizationServer(t));
    const proxy = await startProxy(t, { upstream, ready: false, env: { XDG_STATE_HOME: tempDir(t) } });
    await page.goto(`${proxy.url}/status`);
    await shows('#troubles li:first-child', 'A sign-in is needed');
    assert.match(await page.textContent('#troubles .copy'), /^ergo-mcp-proxy login .*--url http/);
  });

  await t.test('advice only for tools that could be cached, in lines that load', async (t) => {
    const tools = { get_a: '1', get_b: '1', get_broken: 'Error: no node', send_x: '1', get_box: '1', get_wallet: '1', 'get_*': '1' };
    const config = '[endpoint get_box]\nnot_found_ttl = 1m\n[endpoint get_wallet]\nttl = 0\n';
    const { proxy, rest, load } = await open(t, tools, config);
    for (const name of Object.keys(tools).flatMap((name) => [name, name])) await rest.call(name);
    await load();
    const lines = await page.textContent('#advice pre');
    assert.equal(lines, '[endpoint get_a get_b]\nttl = 1m');
    assert.equal(await page.textContent('#advice-reload .copy'), `kill -HUP ${proxy.pid}`);
    await proxy.reload(config + lines);
    await page.locator('#advice').waitFor({ state: 'hidden' });
  });

  await t.test('100 tools can be filtered and sorted, and hold still', async (t) => {
    const tools = Object.fromEntries(Array.from({ length: 100 }, (_, i) => [`get_${100 + i}`, '1']));
    const { proxy, rest } = await open(t, tools);
    const names = () => page.locator('#rows code').allTextContents();
    await rest.call('get_150');
    await shows('#ratio-note', 'of 1 call');
    assert.deepEqual(await names(), Object.keys(tools));
    const arrows = () => page.locator('th[aria-sort]').evaluateAll((all) => all.map((th) => `${th.textContent} ${th.ariaSort}`));
    assert.deepEqual(await arrows(), []);
    for (const [heading, order, first] of [
      ['Calls', 'descending', 'get_150'],
      ['Calls', 'ascending', 'get_100'],
      ['Typical tokens', 'descending', 'get_150'],
    ]) {
      await page.getByRole('button', { name: heading }).click();
      assert.deepEqual([await arrows(), (await names())[0]], [[`${heading} ${order}`], first]);
    }

    for (const width of [320, 880]) {
      await page.setViewportSize({ width, height: 700 });
      await page.locator('#rows tr').last().scrollIntoViewIfNeeded();
      assert.equal((await page.locator('#columns').boundingBox()).y, 0);
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
    }
    await page.fill('#filter', 'GET_19');
    assert.equal((await names()).length, 10);

    await proxy.stop();
    await shows('#outage', /last answered at .*\d\d:\d\d:\d\d/);
    await page.fill('#filter', '');
    assert.equal((await names()).length, 100);
  });

  await t.test('clients, and why a key is refused', async (t) => {
    const config = (key) => `[client ops]\napi_key = ${key}\nadmin = on\n[client chat]\napi_key = key-of-chat
      [endpoint height]\nttl = 1ms\nstale_if_error = 1h\n`;
    const { upstream, proxy } = await open(t, { height: '7' }, config('key-of-ops'));
    async function enter(key) {
      await page.fill('#key', key);
      await page.press('#key', 'Enter');
    }
    const chat = restClient(proxy, { headers: { authorization: 'Bearer key-of-chat' } });
    await chat.call('height');
    await proxy.stored({ authorization: 'Bearer key-of-ops' });
    upstream.tools.height = 'Error: no node';
    assert.ok((await chat.call('height')).envelope.meta.stale);
    await enter('wrong');
    await shows('#login-error', 'That is not the key.');
    await enter('key-of-chat');
    await shows('#login-error', 'a client without admin = on');
    await enter('key-of-ops');
    await shows('#clients tbody tr', /^chat20%\d+1–$/);
    await proxy.reload(config('next-key-of-ops'));
    await shows('#login-error', 'no longer accepted');
  });

  await t.test('joined calls are saved calls, and an outage is no latency', async (t) => {
    const { upstream, proxy, rest, load } = await open(t, { slow: HOLD }, '[endpoint slow]\nttl = 1h\n');
    const calls = [rest.call('slow'), rest.call('slow'), rest.call('slow')];
    await proxy.settle(...calls);
    (await upstream.held('slow')).answer('1');
    await Promise.all(calls);
    await rest.call('slow');
    await load();
    assert.equal(await page.textContent('#calls-saved'), '3');
    const latency = (await cells('slow'))[4];

    upstream.down = true;
    await upstream.child.exit();
    await shows('#health', 'Upstream down');
    assert.ok((await rest.call('slow', { other: 1 })).status >= 502);
    await load();
    assert.equal((await cells('slow'))[4], latency);
  });

  assert.deepEqual(faults, []);
});

test("tokens saved compare with the upstream's own answer", async (t) => {
  const rows = (count) =>
    JSON.stringify(Array.from({ length: count }, (_, id) => ({ id, name: `é "${id % 10}"` })), null, 2);
  const tools = { get_small: rows(100), get_large: rows(10000), get_passthrough: rows(100) };
  const proxy = await startProxy(t, {
    upstream: await stdioUpstream(t, { tools }),
    config: '[endpoint get_*]\nttl = 1h\n[endpoint get_large]\nmax_tokens = 500\n[endpoint get_passthrough]\nnormalize = off\n',
  });
  for (const name of Object.keys(tools)) await modernClient(proxy).call(name);
  const [small, large, passthrough] = await Promise.all(Object.keys(tools).map((name) => statsOf(proxy, name)));
  assert.ok(small.original_tokens > small.tokens, 'white space was removed');
  assert.ok(Math.abs(large.original_tokens / small.original_tokens - 100) < 10, `${large.original_tokens}`);
  assert.equal(passthrough.original_tokens, passthrough.tokens);

  await proxy.restart();
  assert.equal((await modernClient(proxy).call('get_large')).outcome, 'hit');
  assert.equal((await statsOf(proxy, 'get_large')).original_tokens, large.original_tokens);
});
