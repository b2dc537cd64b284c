// Named clients have a child or an upstream session of their own, unless the file lets them share.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  eventually,
  HOLD,
  httpUpstream,
  isRunning,
  legacyClient,
  modernClient,
  restClient,
  startProxy,
  stdioUpstream,
} from './support/index.js';

const section = (name) => `[client ${name}]\napi_key = key-of-${name}\n`;
const as = (name) => ({ headers: { authorization: `Bearer key-of-${name}` } });
const READS = { annotations: { readOnlyHint: true } };

// Keeps a login for each child or session.
function loginServer() {
  const users = new Map();
  const place = ({ channel, headers }) => headers?.['mcp-session-id'] ?? channel.pid;
  const tools = {
    login: (request) => (users.set(place(request), request.args.user), 'ok'),
    whoami: (request) => users.get(place(request)) ?? 'nobody',
    get_pid: ({ channel }) => String(channel.pid),
  };
  return { tools, definitions: { whoami: READS, get_pid: READS } };
}

async function start(t, config = '', serve = stdioUpstream) {
  const upstream = await serve(t, loginServer());
  return startProxy(t, { upstream, config: config + section('a') + section('b') });
}

async function data(client, name) {
  const { data } = (await client.call(name)).envelope;
  return data._text ?? data;
}

for (const serve of [stdioUpstream, httpUpstream]) {
  test(`${serve.name}: a login is its client's alone`, async (t) => {
    const proxy = await start(t, '', serve);
    await restClient(proxy, as('a')).call('login', { user: 'alice' });
    for (const connect of [restClient, modernClient, legacyClient])
      assert.equal(await data(await connect(proxy, as('b')), 'whoami'), 'nobody');
    assert.equal(await data(modernClient(proxy, as('a')), 'whoami'), 'alice');
  });

  test(`${serve.name}: clients share with scope = shared for every endpoint`, async (t) => {
    const proxy = await start(t, '[endpoint *]\nscope = shared\n', serve);
    await restClient(proxy, as('a')).call('login', { user: 'alice' });
    assert.equal(await data(restClient(proxy, as('b')), 'whoami'), 'alice');
  });
}

test('clients share the children that `processes` counts', async (t) => {
  const proxy = await start(t, '[upstream]\nprocesses = 1\n');
  await restClient(proxy, as('a')).call('login', { user: 'alice' });
  assert.equal(await data(await legacyClient(proxy, as('b')), 'whoami'), 'alice');
});

test('with per_session, the callers without a session are still kept apart', async (t) => {
  const proxy = await start(t, '[upstream]\nprocesses = per_session\n');
  await restClient(proxy, as('a')).call('login', { user: 'alice' });
  assert.equal(await data(restClient(proxy, as('b')), 'whoami'), 'nobody');
  assert.equal(await data(restClient(proxy, as('a')), 'whoami'), 'alice');
});

test('a client that stays connected keeps its login while others idle out', async (t) => {
  const proxy = await start(t, '[upstream]\nprocess_idle_timeout = 500ms\n');
  const client = await legacyClient(proxy, as('a'));
  const stream = client.listen();
  await stream.head;
  await client.call('login', { user: 'alice' });
  const idle = await data(restClient(proxy, as('b')), 'get_pid');
  await eventually(() => !isRunning(idle));
  assert.equal(await data(client, 'whoami'), 'alice');
  stream.abort();
});

test('a client that stays connected keeps a child that has only read', async (t) => {
  const proxy = await start(t, '[upstream]\nprocess_idle_timeout = 500ms\n');
  const client = await legacyClient(proxy, as('a'));
  const stream = client.listen();
  await stream.head;
  const pid = await data(client, 'get_pid');
  const idle = await data(restClient(proxy, as('b')), 'get_pid');
  await eventually(() => !isRunning(idle));
  assert.equal(await data(client, 'get_pid'), pid);
  stream.abort();
});

test("a removed client's child stops, and its successor in name starts afresh", async (t) => {
  const proxy = await start(t);
  const client = restClient(proxy, as('a'));
  await client.call('login', { user: 'alice' });
  const pid = await data(client, 'get_pid');
  await proxy.reload(section('b'));
  await eventually(() => !isRunning(pid));
  await proxy.reload(section('a') + section('b'));
  assert.equal(await data(client, 'whoami'), 'nobody');
});

test('a login is not given up to make room under max_processes', async (t) => {
  const proxy = await start(t, '[upstream]\nmax_processes = 1\n');
  await restClient(proxy, as('a')).call('login', { user: 'alice' });
  const { error } = (await restClient(proxy, as('b')).call('whoami')).envelope;
  assert.deepEqual([error.code, /max_processes/.test(error.message)], [503, true]);
  assert.equal(await data(restClient(proxy, as('a')), 'whoami'), 'alice');
});

test('beyond max_processes a client waits for a child that only reads', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { slow: HOLD, height: '7' }, readOnly: true });
  const config = '[upstream]\nmax_processes = 1\n' + ['a', 'b', 'c'].map(section).join('');
  const proxy = await startProxy(t, { upstream, config });
  const notifications = { toolsListChanged: true };
  const stream = modernClient(proxy, as('a')).request('subscriptions/listen', { notifications });
  await stream.events.next();
  const slow = restClient(proxy, as('a')).call('slow');
  const running = await upstream.held();
  const others = ['b', 'c'].map((name) => restClient(proxy, as(name)).call('height'));
  await Promise.all(others.map(({ sent }) => sent));
  await restClient(proxy, as('a')).call('height');
  running.answer('7');
  for (const call of [slow, ...others]) assert.equal((await call).envelope.data, 7);
  stream.abort();
});
