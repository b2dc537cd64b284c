// What is cached, for how long, and what ends it.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  eventually,
  HOLD,
  legacyClient,
  modernClient,
  raw,
  restClient,
  send,
  startProxy,
  stdioUpstream,
  textResult,
} from './support/index.js';

// A tool whose every answer differs: 1, 2, 3...
function counter() {
  let count = 0;
  return () => String(++count);
}

async function stage(t, tools, config, options) {
  const upstream = await stdioUpstream(t, { tools, ...options });
  const proxy = await startProxy(t, { upstream, config });
  const client = modernClient(proxy);
  const read = async (...args) => {
    const { outcome, envelope } = await client.call(...args);
    return `${outcome} ${envelope.success ? envelope.data : envelope.error.code}`;
  };
  return { upstream, proxy, client, read };
}

// With ttl = 1ms, an entry has aged once it is stored and the proxy's own clock has moved on.
async function age(proxy) {
  await proxy.stored();
  const uptime = async () => (await send(proxy, { path: '/status?format=json' })).json.uptime_ms;
  const start = await uptime();
  await eventually(async () => (await uptime()) > start + 10);
}

test('the key holds the arguments by their meaning', async (t) => {
  const { read, client } = await stage(
    t,
    { n: counter() },
    '[endpoint n]\nttl = 1h\nkey_ignore = trace\n',
  );
  assert.equal(await read('n'), 'miss 1');
  assert.equal(await read('n', {}, { meta: { progressToken: 1, other: 2 } }), 'hit 1');
  assert.equal(await read('n', { trace: 'x' }), 'hit 1');
  assert.equal(await read('n', raw('{"a":"é/","b":{"x":1,"y":[2]}}')), 'miss 2');
  assert.equal(
    await read('n', raw('{ "b": {"y": [ 2 ], "x": 1},\n"\\u0061": "\\u00e9\\/" }')),
    'hit 2',
  );
  assert.equal(await read('n', { a: 2n ** 64n }), 'miss 3');
  assert.equal(await read('n', { a: 2n ** 64n + 1n }), 'miss 4');
  assert.equal(await read('n', { a: { trace: 1 } }), 'miss 5');
  assert.equal(await read('n', { a: { trace: 2 } }), 'miss 6');

  assert.equal(await read('n', {}, { options: { refresh: true } }), 'miss 7');
  assert.equal(await read('n', {}, { headers: { 'cache-control': 'no-cache' } }), 'miss 8');
  const { headers, envelope } = await client.call('n');
  assert.equal(envelope.data, 8);
  assert.match(
    `${headers['cache-status']}, ${headers.age}`,
    /^ergo-mcp-proxy; hit; ttl=3\d{3}; key="[0-9a-f]{12}", \d+$/,
  );
});

test('a hit repeats the miss byte for byte, in either era and after a restart', async (t) => {
  const { proxy, client, upstream } = await stage(t, { n: counter() }, '[endpoint n]\nttl = 1h\n');
  const miss = await client.call('n');
  await proxy.restart();
  const hit = await (await legacyClient(proxy)).call('n');
  assert.deepEqual([hit.outcome, hit.result.content], ['hit', miss.result.content]);
  assert.equal((await restClient(proxy).call('n')).text, miss.result.content[0].text);
  assert.equal(upstream.calls().length, 1);
});

test('a glob caches no tool that says it writes, and the log says what is cached', async (t) => {
  const tools = { get_plain: counter(), reads: counter(), writes: counter() };
  const definitions = {
    reads: { annotations: { readOnlyHint: true } },
    writes: { annotations: { destructiveHint: true } },
  };
  const { proxy, read } = await stage(t, tools, '[endpoint *]\nttl = 1h\n', { definitions });
  await proxy.log.next(/^warning: .*annotations.*: get_plain$/);
  assert.ok(proxy.log.items.includes('info: upstream ready: 3 tools, 2 cached'));
  assert.deepEqual([await read('writes'), await read('writes')], ['bypass 1', 'bypass 2']);

  await proxy.restart({ args: ['--no-cache'] });
  assert.deepEqual([await read('reads'), await read('reads')], ['bypass 1', 'bypass 2']);
  await proxy.restart({ args: [], config: '' });
  assert.match(proxy.log.items.join('\n'), /0 cached; .*--ttl/);
});

test('failures and no_cache_match are not stored, but a 404 is for not_found_ttl', async (t) => {
  const config = '[endpoint say]\nttl = 1h\nnot_found_ttl = 1h\nno_cache_match = ^0$\n';
  const { read } = await stage(t, { say: ({ args }) => args.text }, config);
  const twice = async (text) => [await read('say', { text }), await read('say', { text })];
  assert.deepEqual(await twice('Error: the node is away'), ['miss 502', 'miss 502']);
  assert.deepEqual(await twice(textResult('refused', { isError: true })), ['miss 502', 'miss 502']);
  assert.deepEqual(await twice('0'), ['miss 0', 'miss 0']);
  assert.deepEqual(await twice('Error: box not found'), ['miss 404', 'hit 404']);
});

test('1,000 identical misses make one upstream call, though its first caller leaves', async (t) => {
  const { proxy, client, upstream, read } = await stage(
    t,
    { slow: HOLD },
    '[endpoint slow]\nttl = 1h\n',
  );
  const first = client.call('slow');
  const held = await upstream.held();
  const others = Array.from({ length: 999 }, () => client.call('slow'));
  await proxy.settle(...others);
  first.abort();
  await proxy.settle();
  held.answer('7');
  for (const call of others) {
    const { message, envelope, outcome, headers } = await call;
    assert.deepEqual([message.id, envelope.data, outcome], [call.id, 7, 'joined']);
    assert.match(headers['cache-status'], /collapsed/);
  }
  assert.equal(await read('slow'), 'hit 7');
  assert.equal(upstream.calls().length, 1);
});

test('uncached calls are never merged, and queue in order within a bound', async (t) => {
  const config = '[upstream]\nmax_concurrent = 2\nmax_queued = 2\n[endpoint n]\nttl = 1h\n';
  const { proxy, client, upstream, read } = await stage(t, { slow: HOLD, n: counter() }, config, { readOnly: true });
  await read('n');
  const calls = [];
  for (const n of [0, 0, 1, 2])
    await proxy.settle(calls[calls.push(client.call('slow', { n })) - 1]);
  const { error } = (await client.call('slow')).envelope;
  assert.deepEqual([error.code, /max_queued/.test(error.message)], [503, true]);
  assert.equal(await read('n'), 'hit 1');
  const running = [await upstream.held(), await upstream.held()];
  assert.equal(upstream.calls('slow').length, 2);

  for (const [turn, call] of calls.entries()) {
    (running[turn] ?? (await upstream.held())).answer(String(turn));
    assert.equal((await call).envelope.data, turn);
  }
  assert.deepEqual(
    upstream.calls('slow').map(({ args }) => args.n),
    [0, 0, 1, 2],
  );
});

test('stale_while_revalidate answers at once and refreshes once; a failure replaces nothing', async (t) => {
  const config = '[endpoint n]\nttl = 1ms\nstale_while_revalidate = 1h\n';
  const { proxy, upstream, read } = await stage(t, { n: '1', barrier: '0' }, config, { readOnly: true });
  await read('n');
  await age(proxy);
  upstream.tools.n = HOLD;
  assert.deepEqual(await Promise.all([read('n'), read('n'), read('n')]), Array(3).fill('stale 1'));
  (await upstream.held()).answer('Error: the node is away');
  await read('barrier');
  assert.equal(upstream.calls('n').length, 2);

  assert.equal(await read('n'), 'stale 1');
  (await upstream.held()).answer('2');
  await read('barrier');
  await proxy.stored();
  assert.match(await read('n'), / 2$/);
});

test('stale_if_error covers outages and failures of the server, but not of the caller', async (t) => {
  const config = '[endpoint n]\nttl = 1ms\nstale_if_error = 1h\n';
  const { proxy, client, upstream, read } = await stage(t, { n: '1' }, config);
  await read('n');
  await age(proxy);
  for (const [answer, expected] of [
    ['Error: the node is away', 'stale 1'],
    ['{"error": "HTTP 429"}', 'stale 1'],
    [(request) => request.fail(-32603, 'broken'), 'stale 1'],
    ['{"error": "HTTP 400"}', 'miss 400'],
    [(request) => void request.channel.kill(), 'stale 1'],
  ]) {
    upstream.tools.n = answer;
    assert.equal(await read('n'), expected, String(answer));
  }
  await proxy.log.next('upstream ready');
  upstream.tools.n = HOLD;
  await proxy.reload(`${config}timeout = 50ms\n`);
  const { envelope, headers } = await client.call('n');
  assert.deepEqual([envelope.data, envelope.meta.stale], [1, true]);
  assert.match(headers['cache-status'], /fwd=stale/);
});

test('a proxy that starts while the upstream is down lists its tools and serves its store', async (t) => {
  const { proxy, upstream, read } = await stage(t, { n: counter() }, '[endpoint *]\nttl = 1h\n', { readOnly: true });
  await read('n');
  upstream.down = true;
  await proxy.restart({ ready: false });
  const client = await legacyClient(proxy);
  assert.deepEqual(
    (await client.listTools()).map(({ name }) => name),
    ['n'],
  );
  assert.deepEqual([await read('n'), await read('n', { other: 1 })], ['hit 1', 'miss 503']);
});

test('a watch', async (t) => {
  const config = `[watch tip]\nendpoint = height\nevery = 20ms
    [endpoint balance]\nttl = 1h\ninvalidate_on = tip\nstale_if_error = 1h\n[endpoint token]\nttl = 1h\n`;
  const { proxy, upstream, read } = await stage(
    t,
    { height: '100', balance: counter(), token: counter() },
    config,
  );
  // Polls do not overlap, so the first answer has been taken up when the second poll comes.
  const setHeight = (answer) =>
    new Promise((resolve) => {
      let polls = 0;
      upstream.tools.height = () => (++polls === 2 && resolve(), answer);
    });

  await t.test("ends its endpoints' entries when the data changes", async () => {
    await Promise.all([read('balance'), read('token')]);
    await setHeight(' 100 ');
    assert.equal(await read('balance'), 'hit 1');
    await setHeight('101');
    assert.deepEqual([await read('balance'), await read('token')], ['miss 2', 'hit 1']);
  });

  await t.test('changes nothing when it fails', async () => {
    await setHeight('Error: the node is away');
    await proxy.log.next(/^warning: watch tip failed/);
    await setHeight('101');
    assert.equal(await read('balance'), 'hit 2');
  });

  await t.test('counts a change that came while the proxy was stopped', async () => {
    await proxy.restart();
    assert.equal(await read('balance'), 'hit 2');
    await proxy.stop();
    upstream.tools.height = '102';
    await proxy.start({ ready: false });
    assert.equal(await read('balance'), 'miss 3');
  });

  await t.test('leaves ended entries to stale_if_error', async () => {
    await proxy.stored();
    await setHeight('103');
    upstream.tools.balance = 'Error: the node is away';
    assert.equal(await read('balance'), 'stale 3');
  });
});

test('a tool that is not listed is ended by a glob, and not cached if it may write', async (t) => {
  const config = '[endpoint get_*]\nttl = 1h\n[endpoint set]\ninvalidates = get_*\n';
  const { proxy, upstream, read } = await stage(t, { set: '0', get_a: counter() }, config, {
    methods: { 'tools/list': { tools: [] } },
  });
  assert.deepEqual([await read('get_a'), await read('get_a')], ['miss 1', 'hit 1']);
  await read('set');
  assert.equal(await read('get_a'), 'miss 2');
  const able = modernClient(proxy, { capabilities: { elicitation: {} } });
  assert.equal((await able.call('get_a')).outcome, 'bypass');
  assert.equal(upstream.calls('get_a').length, 3);
});

test('invalidates', async (t) => {
  const config =
    '[endpoint get]\nttl = 1h\nstale_if_error = 1h\n[endpoint set]\ninvalidates = get\n';
  const { proxy, upstream, read } = await stage(
    t,
    { get: counter(), set: 'Error: half done' },
    config,
  );

  await t.test('ends entries even if the call failed, and for good', async () => {
    await read('get');
    await read('set');
    await proxy.restart();
    assert.deepEqual([await read('get'), await read('get')], ['miss 2', 'hit 2']);
    await read('set');
    upstream.tools.get = 'Error: the node is away';
    assert.equal(await read('get'), 'miss 502');
  });

  await t.test('a read that began before it is neither joined nor stored', async () => {
    upstream.tools.get = HOLD;
    const before = read('get');
    const old = await upstream.held();
    await read('set');
    const after = read('get');
    (await upstream.held()).answer('20');
    assert.equal(await after, 'miss 20');
    old.answer('10');
    assert.deepEqual([await before, await read('get')], ['miss 10', 'hit 20']);
  });
});
