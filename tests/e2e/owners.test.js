// What belongs to one client: its tasks, the questions for it, and its capabilities.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { ElicitRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import {
  defer,
  HOLD,
  httpUpstream,
  legacyClient,
  nodeUpstream,
  proxyCommand,
  repoPath,
  startProxy,
  stdioClient,
  stdioUpstream,
} from './support/index.js';

const RELATED = 'io.modelcontextprotocol/related-task';
const PROGRESS = 'notifications/progress';
const STATUS = 'notifications/tasks/status';
const named = (method) => (message) => message.method === method;
const working = (taskId) => ({ taskId, status: 'working' });

function taskServer() {
  const tasks = [];
  const start = ({ args }) => ({ task: tasks[tasks.push(working(args.id)) - 1] });
  const methods = {
    'tasks/list': () => ({ tasks }),
    'tasks/get': ({ params }) => working(params.taskId),
    'tasks/result': HOLD,
  };
  return { tools: { start, slow: HOLD }, methods };
}

const startTask = (client, id, name = 'start') =>
  client.request(
    'tools/call',
    { name, arguments: { id }, task: {} },
    { meta: { progressToken: `token-${id}` } },
  );

async function listening(t, proxy) {
  const client = await legacyClient(proxy, { capabilities: { elicitation: {} } });
  const stream = client.listen();
  defer(t, stream.abort);
  await stream.head;
  return Object.assign(client, { events: stream.events });
}

test("on a shared child, a task is its own client's alone", async (t) => {
  const upstream = await stdioUpstream(t, taskServer());
  const proxy = await startProxy(t, { upstream });
  const clients = { a: await listening(t, proxy), b: await listening(t, proxy) };
  for (const [id, client] of Object.entries(clients)) await startTask(client, id);
  const other = clients.b.call('slow');
  const running = await upstream.held('slow');

  for (const call of upstream.calls('start')) {
    const { id } = call.args;
    const client = clients[id];
    call.progress(1, 2);
    call.notify(STATUS, working(id));
    const asked = call.ask('elicitation/create', { _meta: { [RELATED]: { taskId: id } } });
    const progress = await client.events.next(named(PROGRESS));
    assert.deepEqual(progress.params, { progressToken: `token-${id}`, progress: 1, total: 2 });
    assert.equal((await client.events.next(named(STATUS))).params.taskId, id);
    const question = await client.events.next(named('elicitation/create'));
    await client.respond(question.id, { action: 'decline' });
    assert.equal((await asked).result.action, 'decline');
    assert.deepEqual((await client.request('tasks/list')).result.tasks, [working(id)]);
    assert.deepEqual((await client.request('tasks/get', { taskId: id })).result, working(id));
  }
  assert.equal((await clients.b.request('tasks/get', { taskId: 'a' })).error.code, -32602);

  const early = startTask(clients.a, 'early', 'slow');
  const starting = await upstream.held('slow');
  starting.notify(STATUS, working('early'));
  starting.answer({ task: working('early') });
  assert.ok((await early).events.some(named(STATUS)), 'a status may precede the CreateTaskResult');
  running.answer('done');
  assert.deepEqual((await other).events.filter((message) => message.method), []);
});

for (const [name, start] of Object.entries({ child: stdioUpstream, URL: httpUpstream })) {
  test(`a client with no stream hears the progress of a ${name}'s task in tasks/result`, async (t) => {
    const upstream = await start(t, taskServer());
    const client = await legacyClient(await startProxy(t, { upstream }));
    await startTask(client, 'a');
    const result = client.request('tasks/result', { taskId: 'a' });
    const waiting = await upstream.held('tasks/result');
    const { progressToken } = upstream.calls('start')[0].params._meta;
    waiting.notify(PROGRESS, { progressToken, progress: 1 });
    assert.equal((await result.events.next(named(PROGRESS))).params.progressToken, 'token-a');
    waiting.answer('7');
    assert.equal((await result).envelope.data, 7);
  });
}

async function sdkClient(t, [command, ...args], capabilities) {
  const client = new Client({ name: 'sdk', version: '1' }, { capabilities });
  await client.connect(new StdioClientTransport({ command, args, stderr: 'ignore' }));
  defer(t, () => client.close());
  return client;
}

test('URL elicitation from a 2026-07-28 upstream reaches a 2025-11-25 client', async (t) => {
  const params = { mode: 'url', url: 'https://example.com/pay', message: 'Please pay' };
  const inputRequests = { pay: { method: 'elicitation/create', params } };
  const rounds = {
    undefined: { resultType: 'input_required', inputRequests, requestState: 'asked' },
    asked: { resultType: 'input_required', requestState: 'paying' },
    paying: 'paid',
  };
  const tools = { buy: (call) => rounds[call.params.requestState] };
  const upstream = await httpUpstream(t, { era: 'modern', tools });
  const command = proxyCommand(t, { upstream, stdio: true });
  const client = await sdkClient(t, command, { elicitation: { url: {} } });
  const asked = [];
  client.setRequestHandler(ElicitRequestSchema, (request) => {
    asked.push(request.params);
    return { action: 'accept' };
  });
  assert.match((await client.callTool({ name: 'buy' })).content[0].text, /paid/);
  assert.deepEqual(asked, [{ ...params, elicitationId: asked[0].elicitationId }]);
  assert.deepEqual(upstream.calls('buy')[1].params.inputResponses, { pay: { action: 'accept' } });
});

for (const era of ['legacy', 'modern']) {
  test(`a ${era} --stdio client's capabilities reach a child that has already started`, async (t) => {
    const capabilities = { elicitation: { url: {} }, extensions: { 'example.com/ui': { a: 1 } } };
    const upstream = await stdioUpstream(t, { tools: { height: '7' } });
    const proxy = await startProxy(t, { upstream, stdio: true });
    const client = await stdioClient(proxy, { era, capabilities });
    for (let i = 0; i < 2; i++) assert.equal((await client.call('height')).envelope.data, 7);
    const told = upstream.received.items.findLast(named('initialize'));
    assert.deepEqual(told.params.capabilities, capabilities);
    assert.equal(upstream.calls('height')[0].channel, told.channel);
    assert.equal(upstream.children.items.length, 2);
  });
}

test('a --stdio client sees the tools that a real server has for its capabilities', async (t) => {
  const upstream = nodeUpstream(
    repoPath('tests/node_modules/@modelcontextprotocol/server-everything/dist/index.js'),
  );
  const toolsOf = async (command, capabilities) => {
    const client = await sdkClient(t, command, capabilities);
    return (await client.listTools()).tools.map((tool) => tool.name);
  };
  const capabilities = { sampling: {}, elicitation: { form: {}, url: {} } };
  const direct = await toolsOf(upstream.argv, capabilities);
  assert.ok(direct.some((name) => name.includes('url-elicitation')), direct.join());
  assert.deepEqual(await toolsOf(proxyCommand(t, { upstream, stdio: true }), capabilities), direct);
});
