// Roots in the key, with a server at a URL, a stateless client, a pool, and a child that restarts.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  eventually,
  httpUpstream,
  legacyClient,
  modernClient,
  startProxy,
  stdioClient,
  stdioUpstream,
} from './support/index.js';

const TTL = ['--ttl', '1m'];
const ROOTS = { capabilities: { roots: { listChanged: true } } };
const rootsOf = (name) => ({ roots: [{ uri: `file:///${name}` }] });
const told = ({ outcome, envelope }) => `${outcome} ${envelope.data.root}`;

// It asks each session that has roots for them once, during a call, and remembers them.
async function serverAtUrl(t) {
  const known = new Map();
  async function whereami(request) {
    const session = request.headers['mcp-session-id'];
    if (!known.has(session)) known.set(session, (await request.ask('roots/list')).result);
    return JSON.stringify({ root: known.get(session)?.roots[0].uri.slice(8) ?? 'default' });
  }
  const upstream = await httpUpstream(t, { readOnly: true, tools: { whereami } });
  return startProxy(t, { upstream, args: TTL });
}

test('a session that has not been asked yet shares nothing with callers without roots', async (t) => {
  const proxy = await serverAtUrl(t);
  const plain = async () => told(await modernClient(proxy).call('whereami'));
  await plain();
  assert.deepEqual([await plain(), await plain()], ['miss default', 'hit default']);
  for (const name of ['a', 'b']) {
    const client = await legacyClient(proxy, ROOTS);
    const first = client.call('whereami');
    const { id } = await first.events.next((m) => m.method === 'roots/list');
    await client.respond(id, rootsOf(name));
    assert.equal(told(await first), `miss ${name}`);
    await eventually(async () => {
      const reply = await client.call('whereami');
      assert.equal(reply.envelope.data.root, name);
      return reply.outcome === 'hit';
    });
  }
});

test("a stateless client's roots do not stay behind for the next one", async (t) => {
  const proxy = await serverAtUrl(t);
  for (const name of ['a', 'b', 'a']) {
    const client = modernClient(proxy, ROOTS);
    const { result } = await client.call('whereami');
    assert.equal(result.resultType, 'input_required');
    const reply = await client.request('tools/call', {
      name: 'whereami',
      requestState: result.requestState,
      inputResponses: { [Object.keys(result.inputRequests)[0]]: rootsOf(name) },
    });
    assert.equal(reply.envelope.data.root, name);
  }
});

test('once a stateless server has asked for roots, callers with them are kept apart', async (t) => {
  const asks = { resultType: 'input_required', inputRequests: { roots: { method: 'roots/list' } } };
  const whereami = ({ raw }) => (raw.includes('"roots"') ? asks : '{"root": "default"}');
  const upstream = await httpUpstream(t, { readOnly: true, era: 'modern', tools: { whereami } });
  const proxy = await startProxy(t, { upstream, args: TTL });
  const resultType = async () => (await modernClient(proxy, ROOTS).call('whereami')).result.resultType;
  assert.equal(await resultType(), 'input_required');
  assert.equal(told(await modernClient(proxy).call('whereami')), 'miss default');
  assert.equal(await resultType(), 'input_required');
});

async function ownChildren(t, config = '') {
  const upstream = await stdioUpstream(t, { readOnly: true, tools: { whereami: '{"root": "any"}' } });
  const proxy = await startProxy(t, { upstream, config, args: TTL, stdio: true });
  const client = await stdioClient(proxy, ROOTS);
  const outcome = async () => (await client.call('whereami')).outcome;
  const untilHit = () => eventually(async () => (await outcome()) === 'hit');
  let asked = 0;
  async function giveRoots(child, name) {
    const id = `roots-${++asked}`;
    child.send(JSON.stringify({ jsonrpc: '2.0', id, method: 'roots/list' }));
    const request = await client.events.next((m) => m.method === 'roots/list');
    await client.respond(request.id, rootsOf(name));
    await upstream.received.next((m) => m.id === id);
  }
  return { upstream, client, outcome, untilHit, giveRoots };
}

test('new roots are in the key only once every child of a pool has them', async (t) => {
  const config = '[upstream]\nprocesses = 2';
  const { upstream, client, outcome, untilHit, giveRoots } = await ownChildren(t, config);
  const children = [await upstream.children.next(), await upstream.children.next()];
  for (let i = 0; i < children.length; i++) await upstream.next('notifications/initialized');
  for (const child of children) await giveRoots(child, 'a');
  await untilHit();
  await client.notify('notifications/roots/list_changed');
  await giveRoots(children[0], 'b');
  assert.equal(await outcome(), 'miss'); // the second child could have answered, by the old ones
  await giveRoots(children[1], 'b');
  await untilHit();
});

test('a child that has restarted no longer has the roots', async (t) => {
  const { upstream, client, outcome, untilHit, giveRoots } = await ownChildren(t);
  const { child } = upstream;
  await upstream.next('notifications/initialized');
  await giveRoots(child, 'a');
  await untilHit();
  await child.exit(1);
  const next = await upstream.replaced(child);
  await upstream.next('notifications/initialized');
  const other = async () => (await client.call('whereami', { other: 1 })).outcome;
  assert.equal(await other(), 'miss');
  await giveRoots(next, 'a');
  assert.deepEqual([await other(), await outcome()], ['miss', 'hit']);
});
