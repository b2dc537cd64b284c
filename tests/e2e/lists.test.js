// Lists and resources take the same steps as tool calls.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { HOLD, modernClient, startProxy, stdioUpstream } from './support/index.js';

const TOOLS = { tools: [{ name: 'height', inputSchema: { type: 'object' } }] };

async function holdingLists(t) {
  const upstream = await stdioUpstream(t, { tools: { height: '1' } });
  const proxy = await startProxy(t, { upstream, config: '[upstream]\nmax_concurrent = 2' });
  upstream.methods = { 'tools/list': HOLD };
  const lists = () => upstream.received.items.filter((m) => m.method === 'tools/list').length - 1;
  return { upstream, proxy, lists };
}

test('a hundred identical lists at once are one request to the child', async (t) => {
  const { upstream, proxy, lists } = await holdingLists(t);
  const replies = Array.from({ length: 100 }, () => modernClient(proxy).request('tools/list', {}));
  await proxy.settle(...replies);
  (await upstream.held('tools/list')).answer(TOOLS);
  for (const reply of replies) assert.equal((await reply).result.tools[0].name, 'height');
  assert.equal(lists(), 1);
});

test('different lists wait for max_concurrent', async (t) => {
  const { upstream, proxy, lists } = await holdingLists(t);
  const replies = Array.from({ length: 20 }, (_, i) =>
    modernClient(proxy).request('tools/list', { cursor: `page ${i}` }),
  );
  await proxy.settle(...replies);
  for (let answered = 0; answered < replies.length; answered++) {
    const request = await upstream.held('tools/list');
    assert.ok(lists() <= answered + 2, `${lists()} sent after ${answered} answers`);
    request.answer(TOOLS);
  }
  for (const reply of replies) assert.ok((await reply).result);
});

test('a cached list does not outlive the child that gave it', async (t) => {
  let version = 0;
  const list = () => ({ prompts: [{ name: `v${++version}` }], ttlMs: 60000, cacheScope: 'public' });
  const upstream = await stdioUpstream(t, { era: 'modern', methods: { 'prompts/list': list } });
  const proxy = await startProxy(t, { upstream });
  const name = async () =>
    (await modernClient(proxy).request('prompts/list', {})).result.prompts[0].name;
  assert.deepEqual([await name(), await name()], ['v1', 'v1']);
  await proxy.restart();
  assert.equal(await name(), 'v2');
});

test('hide = from_lists keeps a tool from models, and lets a script call it', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { get_old: '1', get_new: '2' } });
  const proxy = await startProxy(t, { upstream, config: '[endpoint get_old]\nhide = from_lists' });
  const client = modernClient(proxy);
  assert.deepEqual((await client.listTools()).map(({ name }) => name), ['get_new']);
  assert.equal((await client.call('get_old')).envelope.data, 1);
});
