// Servers that go wrong, or bend the rules, in ways that a direct client would get over.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import {
  eventually,
  HOLD,
  httpUpstream,
  isRunning,
  modernClient,
  restClient,
  rpc,
  send,
  sseUpstream,
  startProxy,
  stdioUpstream,
  textResult,
} from './support/index.js';

const readiness = async (proxy) => (await send(proxy, { method: 'GET', path: '/readyz' })).status;
const LOST = { code: -32001, message: 'Session not found' };

describe('recovery', { concurrency: 2 }, () => {
  test('a child that answers nothing is reported, and then replaced', async (t) => {
    const upstream = await stdioUpstream(t, { tools: { pid: (r) => String(r.channel.pid) } });
    const proxy = await startProxy(t, { upstream, config: '[endpoint pid]\ntimeout = 2s\n' });
    const rest = restClient(proxy);
    const frozen = upstream.child;
    process.kill(frozen.pid, 'SIGSTOP');
    assert.equal((await rest.call('pid')).status, 504);
    await eventually(async () => (await readiness(proxy)) === 503);
    await frozen.closed;
    await eventually(async () => (await readiness(proxy)) === 200);
    assert.equal((await rest.call('pid')).envelope.data, upstream.child.pid);
    assert.ok(!isRunning(frozen.pid));
  });

  test('a pool whose children are all blocked still spreads its calls', async (t) => {
    const upstream = await stdioUpstream(t, { tools: { slow: HOLD }, methods: { ping: HOLD } });
    const proxy = await startProxy(t, { upstream, config: '[upstream]\nprocesses = 2\n' });
    for (let i = 0; i < 2; i++) await upstream.next('notifications/initialized');
    const two = (make) => Promise.all([make(), make()]);
    const calls = [two(() => restClient(proxy).call('slow'))];
    const first = await two(() => upstream.held('slow'));
    await two(() => upstream.held('ping'));
    calls.push(two(() => restClient(proxy).call('slow')));
    const later = await two(() => upstream.held('slow'));
    assert.notEqual(later[0].channel.pid, later[1].channel.pid);
    for (const request of [...first, ...later]) request.answer('7');
    await Promise.all(calls);
  });

  const LOSSES = [
    [410, () => 'Gone', true],
    [401, () => 'Unknown session', true],
    [500, () => rpc({ id: null, error: LOST }), false],
    [500, (body) => rpc({ id: JSON.parse(body || '{}').id, error: LOST }), false],
    [503, () => 'Session 4f1c-77 has expired', false],
  ];
  for (const [status, text, wasUnread] of LOSSES) {
    test(`a session lost with ${status} ${text('')} is opened again`, async (t) => {
      const intercept = ({ headers }, response, body) => {
        const id = headers['mcp-session-id'];
        return id && !upstream.sessions.has(id) && response.writeHead(status).end(text(body));
      };
      const upstream = await httpUpstream(t, { tools: { send_mail: '7' }, intercept });
      const rest = restClient(await startProxy(t, { upstream }));
      await upstream.listeners.next();
      upstream.sessions.clear();
      assert.equal((await rest.call('send_mail')).status, wasUnread ? 200 : 502);
      assert.equal((await rest.call('send_mail')).envelope.data, 7);
      assert.equal(upstream.calls('send_mail').length, wasUnread ? 2 : 1);
    });
  }

  const over = (id) => rpc({ id, error: { code: -32000, message: 'Your session is over' } });
  const UNUSUAL = [
    [500, () => 'No transport for this sessionId', 'height', true],
    [500, () => 'No transport for this sessionId', 'send_mail', false],
    [409, () => 'Sitzung unbekannt', 'height', true],
    [409, () => 'Sitzung unbekannt', 'send_mail', false],
    [200, over, 'send_mail', true],
  ];
  for (const [status, text, tool, isResent] of UNUSUAL) {
    test(`${tool}: a ping finds a session lost with ${status} ${text(1)}`, async (t) => {
      const intercept = ({ headers }, response, body) => {
        const id = headers['mcp-session-id'];
        const isLost = id && !upstream.sessions.has(id);
        return isLost && response.writeHead(status).end(text(JSON.parse(body || '{}').id));
      };
      const definitions = { height: { annotations: { readOnlyHint: true } } };
      const tools = { send_mail: '7', height: '7' };
      const upstream = await httpUpstream(t, { tools, definitions, intercept });
      const rest = restClient(await startProxy(t, { upstream }));
      await upstream.listeners.next();
      upstream.sessions.clear();
      assert.equal((await rest.call(tool)).status, isResent ? 200 : 502);
      assert.equal((await rest.call(tool)).envelope.data, 7);
      assert.equal(upstream.calls(tool).length, isResent ? 2 : 1);
    });
  }

  test("a tool's own error in the words of a lost session does not run it twice", async (t) => {
    const click = (request) => request.fail(-32600, 'Session not found');
    const upstream = await httpUpstream(t, { tools: { click } });
    const rest = restClient(await startProxy(t, { upstream }));
    assert.match((await rest.call('click')).envelope.error.message, /Session not found/);
    assert.deepEqual([upstream.calls('click').length, upstream.sessions.size], [1, 1]);
  });

  test('a method that is not known to read is not sent again after a 500', async (t) => {
    let runs = 0;
    const intercept = (request, response, body) =>
      body.includes('mail/send') && ++runs && response.writeHead(500).end(LOST.message);
    const proxy = await startProxy(t, { upstream: await httpUpstream(t, { intercept }) });
    assert.ok((await modernClient(proxy).request('mail/send')).error);
    assert.equal(runs, 1);
  });

  test("a slow call does not get the error that answers the proxy's ping", async (t) => {
    const upstream = await stdioUpstream(t, { tools: { slow: HOLD }, methods: { ping: HOLD } });
    const call = restClient(await startProxy(t, { upstream })).call('slow');
    const running = await upstream.held('slow');
    const ping = await upstream.held('ping');
    ping.channel.send(rpc({ id: null, error: { code: -32601, message: 'Unknown method' } }));
    running.answer('7');
    assert.equal((await call).envelope.data, 7);
  });

  test('HTTP+SSE: a session lost with 500 is opened again', async (t) => {
    let losses = 1;
    const intercept = (request, response, body) =>
      body.includes('tools/call') && losses-- > 0 && response.writeHead(500).end(LOST.message);
    const upstream = await sseUpstream(t, { tools: { send_mail: '7' }, intercept });
    const rest = restClient(await startProxy(t, { upstream }));
    assert.equal((await rest.call('send_mail')).status, 502);
    assert.equal((await rest.call('send_mail')).envelope.data, 7);
    assert.equal(upstream.listeners.items.length, 2);
  });

  test('a 500 that only mentions a session ends none', async (t) => {
    const fails = (request) => request.fail(-32603, 'session store is slow', { status: 500 });
    const upstream = await httpUpstream(t, { tools: { fails, height: '7' } });
    const rest = restClient(await startProxy(t, { upstream }));
    assert.match((await rest.call('fails')).envelope.error.message, /session store is slow/);
    assert.equal((await rest.call('height')).envelope.data, 7);
    assert.equal(upstream.sessions.size, 1);
  });

  test('a body is read as what it is, whatever its Content-Type', async (t) => {
    const bodies = {
      bare: ['text/event-stream', (message) => message],
      indented: ['text/event-stream', (m) => `\n${JSON.stringify(JSON.parse(m), null, 2)}\n`],
      events: ['application/json', (message) => `event: message\ndata: ${message}\n\n`],
      commented: ['text/plain', (message) => `: hello\r\n\r\ndata: ${message}\r\n\r\n`],
    };
    const answer = ({ id, name, channel }) => {
      const [type, frame] = bodies[name];
      const body = frame(rpc({ id, result: textResult('7') }));
      channel.response.writeHead(200, { 'content-type': type }).end(body);
    };
    const tools = Object.fromEntries(Object.keys(bodies).map((name) => [name, answer]));
    const rest = restClient(await startProxy(t, { upstream: await httpUpstream(t, { tools }) }));
    for (const name of Object.keys(bodies)) assert.equal((await rest.call(name)).envelope.data, 7);
  });

  const supported = ['2024-11-05', '2025-03-26'];
  const LISTS = {
    'an error': (id) => rpc({ id, error: { code: -32602, message: 'No', data: { supported } } }),
    text: () => `Unsupported protocol version (supported versions: ${supported.join(', ')})`,
  };
  for (const [name, text] of Object.entries(LISTS)) {
    test(`initialize is sent again with a revision that a 400 lists in ${name}`, async (t) => {
      const intercept = (request, response, body) => {
        const { id, method, params } = JSON.parse(body || '{}');
        const isRefused = method === 'initialize' && !supported.includes(params.protocolVersion);
        return isRefused && response.writeHead(400).end(text(id));
      };
      const options = { tools: { height: '7' }, revision: '2025-03-26', intercept };
      const upstream = await httpUpstream(t, options);
      const rest = restClient(await startProxy(t, { upstream }));
      assert.equal((await rest.call('height')).envelope.data, 7);
      assert.equal((await upstream.next('initialize')).params.protocolVersion, '2025-03-26');
    });
  }

  test('a client without the Authorization that is forwarded gets 401', async (t) => {
    const intercept = ({ headers }, response) =>
      !headers.authorization && response.writeHead(401, { 'www-authenticate': 'Bearer' }).end();
    const upstream = await httpUpstream(t, { tools: { height: '7' }, intercept });
    const config = '[upstream]\nforward_header = Authorization\n';
    const proxy = await startProxy(t, { upstream, config });
    const hello = { protocolVersion: '2025-11-25', capabilities: {} };
    const replies = [
      await restClient(proxy).call('height'),
      await modernClient(proxy).call('height'),
      await modernClient(proxy).request('tools/list'),
      await send(proxy, {
        method: 'POST',
        path: '/mcp',
        headers: { 'content-type': 'application/json', accept: 'application/json' },
        body: rpc({ id: 1, method: 'initialize', params: hello }),
      }),
    ];
    for (const { status, headers } of replies)
      assert.deepEqual([status, headers['www-authenticate']], [401, 'Bearer']);
  });

  test('what a child says about each poll is logged once, and about calls each time', async (t) => {
    let count = 0;
    const say = (words) => (request) => {
      request.channel.stderr(`12:00:${++count} INFO ${words} in ${count}ms\n`);
      return '7';
    };
    const tools = { height: say('polled'), rows: say('called'), slow: HOLD };
    const upstream = await stdioUpstream(t, { tools });
    const config = '[server]\nlog_level = info\n[watch tip]\nendpoint = height\nevery = 100ms\n';
    const proxy = await startProxy(t, { upstream, config });
    await eventually(() => upstream.calls('height').length > 5);
    const logged = (words) => proxy.log.items.filter((line) => line.includes(words)).length;
    assert.equal(logged('polled'), 1);
    for (let i = 0; i < 3; i++) await restClient(proxy).call('rows');
    await eventually(() => logged('called') === 3);
  });
});
