// A child is replaced while it works: no call fails, and nothing of a client's is lost on the way.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  eventually,
  HOLD,
  isRunning,
  legacyClient,
  modernClient,
  restClient,
  startProxy,
  stdioUpstream,
} from './support/index.js';

const CONFIG = '[watch tip]\nendpoint = height\nevery = 50ms\n[upstream]\nrestart_on = tip\n';
const pidOf = async (client) => (await client.call('pid')).envelope.data;

async function stage(t, { config = '', tools, ...options } = {}) {
  let height = 1;
  const all = { height: () => String(height), pid: (r) => String(r.channel.pid), slow: HOLD };
  const upstream = await stdioUpstream(t, { tools: { ...all, ...tools }, ...options });
  const proxy = await startProxy(t, { upstream, config: CONFIG + config });
  await eventually(() => upstream.calls('height').length > 1);
  const change = () => height++;
  // Returns once this client's calls go to another child.
  async function replace(client = restClient(proxy)) {
    const old = await pidOf(client);
    change();
    await eventually(async () => (await pidOf(client)) !== old);
    return old;
  }
  return { upstream, proxy, change, replace };
}

for (const [name, config] of [
  ['the shared child', ''],
  ["a session's child", 'processes = per_session\n'],
]) {
  test(`${name} finishes its calls, can still ask, and then stops`, async (t) => {
    const { upstream, proxy, replace } = await stage(t, { config });
    const client = await legacyClient(proxy, { capabilities: { sampling: {} } });
    const call = client.call('slow');
    const running = await upstream.held();
    const isQuestion = ({ method }) => method === 'sampling/createMessage';
    const ask = () => running.ask('sampling/createMessage', { messages: [], maxTokens: 1 });
    const before = ask();
    const { id } = await call.events.next(isQuestion);
    const old = await replace(client);

    await client.respond(id, { model: 'before' });
    assert.equal((await before).result.model, 'before');
    const after = ask();
    await client.respond((await call.events.next(isQuestion)).id, { model: 'after' });
    assert.equal((await after).result.model, 'after');
    running.answer('7');
    assert.equal((await call).envelope.data, 7);
    await eventually(() => !isRunning(old));
  });
}

test('a suspended call is resumed on the child that asked', async (t) => {
  const { upstream, proxy, replace } = await stage(t);
  const client = modernClient(proxy, { capabilities: { sampling: {} } });
  const call = client.call('slow');
  const running = await upstream.held();
  const response = running.ask('sampling/createMessage', { messages: [], maxTokens: 1 });
  const { requestState, inputRequests } = (await call).result;
  await replace();
  const inputResponses = { [Object.keys(inputRequests)[0]]: { model: 'm' } };
  const retry = client.request('tools/call', { name: 'slow', requestState, inputResponses });
  assert.equal((await response).result.model, 'm');
  running.answer('7');
  assert.equal((await retry).envelope.data, 7);
});

test('a task stays with the old child, and a subscription moves to the new one', async (t) => {
  const task = { taskId: 't', status: 'working', ttl: 600_000 };
  const { upstream, proxy, replace } = await stage(t, {
    tools: { start: { task } },
    methods: { 'tasks/get': task, 'resources/subscribe': {} },
  });
  const client = await legacyClient(proxy);
  await client.request('resources/subscribe', { uri: 'file:///a' });
  await client.request('tools/call', { name: 'start', task: {} });
  const old = await replace();
  assert.equal((await client.request('tasks/get', { taskId: 't' })).result.status, 'working');
  assert.equal((await upstream.next('tasks/get')).channel.pid, old);
  const subscribed = async () => (await upstream.next('resources/subscribe')).channel.pid;
  assert.deepEqual([await subscribed(), await subscribed()], [old, await pidOf(client)]);
});

test('the old child serves until a new one has started', async (t) => {
  const { upstream, proxy, change } = await stage(t);
  const rest = restClient(proxy);
  const old = await pidOf(rest);
  upstream.down = true;
  change();
  await proxy.log.next('one of the children is down');
  assert.equal(await pidOf(rest), old);
  upstream.down = false;
  await eventually(async () => (await pidOf(rest)) !== old);
});

test('no call fails while a pool is replaced again and again', async (t) => {
  const { proxy, change } = await stage(t, { config: 'processes = 2\n' });
  const pids = new Set();
  async function keepCalling() {
    while (pids.size < 6) {
      const { status, envelope } = await restClient(proxy).call('pid');
      assert.equal(status, 200);
      pids.add(envelope.data);
      change();
    }
  }
  await Promise.all([keepCalling(), keepCalling(), keepCalling()]);
});
