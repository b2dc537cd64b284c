// Several children, and what any child inherits and outlives.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import {
  defer,
  eventually,
  HOLD,
  isRunning,
  legacyClient,
  modernClient,
  restClient,
  send,
  startProxy,
  stdioUpstream,
  tempDir,
  textResult,
} from './support/index.js';

const tools = { slow: HOLD, pid: ({ channel }) => String(channel.pid) };
const pidOf = async (client) => (await client.call('pid')).envelope.data;
const times = (count, make) => Promise.all(Array.from({ length: count }, make));

async function startPool(t, count, options) {
  const upstream = await stdioUpstream(t, { tools, ...options });
  const proxy = await startProxy(t, { upstream, config: `[upstream]\nprocesses = ${count}\n` });
  const greeting = upstream.era === 'legacy' ? 'notifications/initialized' : 'subscriptions/listen';
  await times(count, () => upstream.next(greeting));
  return { upstream, proxy };
}

test('a call goes to the least busy child, and a crash fails only its own calls', async (t) => {
  const { upstream, proxy } = await startPool(t, 3);
  const rest = restClient(proxy);
  const calls = [0, 1, 2].map((n) => rest.call('slow', { n }));
  const [first, second, third] = await times(3, () => upstream.held());
  assert.equal(new Set([first, second, third].map(({ channel }) => channel.pid)).size, 3);

  second.answer('2');
  await calls[second.args.n];
  assert.equal(await pidOf(rest), second.channel.pid);

  upstream.down = true;
  await first.channel.kill();
  assert.equal((await calls[first.args.n]).status, 503);
  assert.equal(await pidOf(rest), second.channel.pid);
  assert.equal((await send(proxy, { method: 'GET', path: '/readyz' })).status, 200);
  third.answer('3');
  assert.equal((await calls[third.args.n]).envelope.data, 3);
});

test("any child of a pool can ask its call's client", async (t) => {
  const { upstream, proxy } = await startPool(t, 2);
  const clients = await times(2, () => legacyClient(proxy, { capabilities: { sampling: {} } }));
  const calls = clients.map((client, n) => client.call('slow', { n }));
  for (const request of await times(2, () => upstream.held())) {
    const { n } = request.args;
    const response = request.ask('sampling/createMessage', { messages: [], maxTokens: 1 });
    const { id } = await calls[n].events.next(({ method }) => method === 'sampling/createMessage');
    await clients[n].respond(id, { model: `client ${n}` });
    assert.equal((await response).result.model, `client ${n}`);
  }
  for (const request of upstream.calls('slow')) request.answer('1');
  await Promise.all(calls);
});

test('a retry with input reaches the child that asked for it', async (t) => {
  const { upstream, proxy } = await startPool(t, 2, { era: 'modern' });
  const client = modernClient(proxy);
  const calls = [client.call('slow')];
  const busy = await upstream.held();
  calls.push(client.call('slow'));
  const asking = await upstream.held();
  asking.answer({ resultType: 'input_required', requestState: 'signed by one process' });
  busy.answer('1');
  const { requestState } = (await Promise.all(calls))[1].result;
  const retry = await client.request('tools/call', { name: 'pid', requestState });
  assert.equal(retry.envelope.data, asking.channel.pid);
});

test('a task stays with one child of a pool', async (t) => {
  const task = { taskId: 't', status: 'working' };
  const { upstream, proxy } = await startPool(t, 2, { methods: { 'tasks/get': task } });
  const client = await legacyClient(proxy);
  const started = client.request('tools/call', { name: 'slow', task: {} });
  const creation = await upstream.held();
  creation.answer({ task });
  await started;
  const other = client.call('slow');
  const busy = await upstream.held();
  assert.equal(busy.channel, creation.channel);
  await client.request('tasks/get', { taskId: 't' });
  assert.equal((await upstream.next('tasks/get')).channel, creation.channel);
  busy.answer('1');
  await other;
});

async function startPerSession(t, more = '', options = {}) {
  const upstream = await stdioUpstream(t, { tools, ...options });
  const config = `[upstream]\nprocesses = per_session\n${more}`;
  return { upstream, proxy: await startProxy(t, { upstream, config }) };
}

test("each session has a child with its capabilities; other callers share one", async (t) => {
  const { upstream, proxy } = await startPerSession(t);
  const declared = [{ roots: {} }, { roots: {}, extensions: { 'example.org/ui': {} } }];
  const clients = [];
  for (const capabilities of declared) clients.push(await legacyClient(proxy, { capabilities }));
  const pids = await Promise.all([...clients, modernClient(proxy), restClient(proxy)].map(pidOf));
  assert.equal(new Set(pids).size, 3);
  assert.equal(pids[2], pids[3]);
  const hello = (pid) =>
    upstream.received.items.find((m) => m.method === 'initialize' && m.channel.pid === pid);
  for (const [n, capabilities] of declared.entries())
    assert.deepEqual(hello(pids[n]).params.capabilities, capabilities);

  const calls = clients.map((client, n) => client.call('slow', { n }));
  const requests = await times(2, () => upstream.held());
  for (const request of requests) {
    const { n } = request.args;
    const response = request.ask('roots/list');
    const { id } = await calls[n].events.next(({ method }) => method === 'roots/list');
    await clients[n].respond(id, { roots: [{ uri: `file:///${n}` }] });
    assert.deepEqual((await response).result.roots, [{ uri: `file:///${n}` }]);
  }
  for (const request of requests) request.answer(textResult('1'));
  await Promise.all(calls);
});

test('beyond max_processes a session is refused, until another ends', async (t) => {
  const { proxy } = await startPerSession(t, 'max_processes = 1\n');
  const [first, second] = [await legacyClient(proxy), await legacyClient(proxy)];
  const pid = await pidOf(first);
  const { error } = (await second.call('pid')).envelope;
  assert.deepEqual([error.code, /max_processes/.test(error.message)], [503, true]);

  const headers = { 'mcp-session-id': first.session };
  await send(proxy, { method: 'DELETE', path: '/mcp', headers });
  await eventually(() => !isRunning(pid));
  assert.ok(isRunning(await pidOf(second)));
});

test("an idle session's child stops, even with a stream open, and starts on demand", async (t) => {
  const { upstream, proxy } = await startPerSession(t, 'process_idle_timeout = 50ms\n');
  const client = await legacyClient(proxy);
  const stream = client.listen();
  await stream.head;
  const pid = await pidOf(client);
  await eventually(() => !isRunning(pid));
  const count = upstream.children.items.length;
  assert.notEqual(await pidOf(client), pid);
  assert.equal(upstream.children.items.length, count + 1);
  stream.abort();
});

test("a session whose child is busy takes no slot from another's", async (t) => {
  const { upstream, proxy } = await startPerSession(t, 'max_concurrent = 1\n');
  const [busy, other] = await times(2, () => legacyClient(proxy));
  const calls = [busy.call('slow'), busy.call('slow')];
  const running = await upstream.held();
  await proxy.settle(...calls);
  for (const client of [other, restClient(proxy)]) assert.ok(isRunning(await pidOf(client)));
  assert.equal(upstream.calls('slow').length, 1);
  running.answer('1');
  (await upstream.held()).answer('2');
  await Promise.all(calls);
});

test("a session's child is not idle while it keeps a task", async (t) => {
  const start = { task: { taskId: 't', status: 'working', ttl: 600_000 } };
  const { proxy } = await startPerSession(t, 'process_idle_timeout = 500ms\n', {
    tools: { ...tools, start },
  });
  const client = await legacyClient(proxy);
  await client.request('tools/call', { name: 'start', task: {} });
  const pid = await pidOf(client);
  const idle = await pidOf(await legacyClient(proxy));
  await eventually(() => !isRunning(idle));
  assert.equal(await pidOf(client), pid);

  await send(proxy, { method: 'DELETE', path: '/mcp', headers: client.headers });
  await eventually(() => !isRunning(pid));
});

test("the cached answers of a session's child end with it", async (t) => {
  const { upstream, proxy } = await startPerSession(t, '[endpoint pid]\nttl = 1h\n');
  const client = await legacyClient(proxy);
  const pid = await pidOf(client);
  assert.equal((await client.call('pid')).outcome, 'hit');
  await upstream.child.kill();
  await proxy.log.next('one of the children is down');
  assert.notEqual(await pidOf(client), pid);
  await eventually(() => pidOf(client));
  assert.equal((await client.call('pid')).outcome, 'hit');
});

test('the children of a client that is removed stop', async (t) => {
  const section = (name) => `[client ${name}]\napi_key = ${name.repeat(20)}\n`;
  const { proxy } = await startPerSession(t, section('a') + section('b'));
  const connect = (name) =>
    legacyClient(proxy, { headers: { authorization: `Bearer ${name.repeat(20)}` } });
  const [removed, kept] = [await connect('a'), await connect('b')];
  const pids = [await pidOf(removed), await pidOf(kept)];
  const stream = removed.listen();
  await stream.head;
  await proxy.reload(`[upstream]\nprocesses = per_session\n${section('b')}`);
  await eventually(() => !isRunning(pids[0]));
  assert.equal(await pidOf(kept), pids[1]);
});

test('no descendant outlives SIGKILL, and none inherits the raised file limit', async (t) => {
  const { argv } = await stdioUpstream(t, { tools });
  const file = join(tempDir(t), 'facts');
  const script = 'sleep 600 & echo $$ $! $(ulimit -Sn) > "$0"; "$@"; wait';
  const upstream = { args: ['--', 'sh', '-c', script, file, ...argv] };
  const proxy = await startProxy(t, { upstream, wrapper: ['prlimit', '--nofile=300:2000'] });
  const [shell, sleeper, limit] = readFileSync(file, 'utf8').split(' ').map(Number);
  defer(t, () => isRunning(sleeper) && process.kill(sleeper));
  assert.match(readFileSync(`/proc/${proxy.pid}/limits`, 'utf8'), /open files +2000/);
  assert.equal(limit, 300);
  await proxy.crash();
  await eventually(() => !isRunning(shell) && !isRunning(sleeper));
});
