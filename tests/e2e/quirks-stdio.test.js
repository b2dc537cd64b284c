// Children that bend the rules, and lists that would never end.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  HOLD,
  legacyClient,
  modernClient,
  restClient,
  rpc,
  startProxy,
  stdioUpstream,
  textResult,
} from './support/index.js';

const STRAY = `${rpc({ id: null, error: { code: -32700, message: 'Parse error' } })}\n`;

for (const era of ['legacy', 'modern']) {
  test(`an error without an id goes to the only call of a ${era} child, or to the log`, async (t) => {
    const upstream = await stdioUpstream(t, { era, tools: { slow: HOLD, quick: '7' } });
    const proxy = await startProxy(t, { upstream });
    const client = modernClient(proxy);
    await client.call('quick');
    const only = client.call('slow');
    (await upstream.held('slow')).write(STRAY);
    assert.equal((await only).error.code, -32700);

    const both = [client.call('slow', { n: 1 }), client.call('slow', { n: 2 })];
    const held = [await upstream.held('slow'), await upstream.held('slow')];
    upstream.child.write(STRAY);
    await proxy.log.next(/^warning: .*names no request.*Parse error/);
    for (const call of held) call.answer('7');
    for (const call of both) assert.equal((await call).envelope.data, 7);
  });
}

test("a child's error about a notification is not taken for the answer to a request", async (t) => {
  const list = (request) => {
    request.write(STRAY); // its answer to notifications/initialized
    return { tools: [{ name: 'height', inputSchema: { type: 'object' } }] };
  };
  const upstream = await stdioUpstream(t, { methods: { 'tools/list': list } });
  const proxy = await startProxy(t, { upstream, ready: false });
  await proxy.log.next('upstream ready: 1 tools');
});

test('a reply is read whatever else is on its line', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { echo: HOLD } });
  const proxy = await startProxy(t, { upstream });
  const client = modernClient(proxy);
  const data = { text: 'a "}" and a \\', nested: { jsonrpc: '2.0', id: 1, result: {} } };
  const log = rpc({ method: 'notifications/message', params: { level: 'info', data: 'x' } });
  const lines = [
    ['Loading...', ''],
    ['\x1b[32m 50%|###   |\r', '\r'],
    ['state={"a": [1, {"b": "', ''],
    ['{"level":"debug"}', ''],
    ['x'.repeat(200_000), ''],
    [`saving${log}`, ''],
    ['', 'done'],
  ];
  for (const [before, after] of lines) {
    const reply = client.call('echo');
    const { id, channel } = await upstream.held('echo');
    channel.write(`${before}${rpc({ id, result: textResult(JSON.stringify(data)) })}${after}\n`);
    assert.deepEqual((await reply).envelope.data, data);
  }
  await proxy.log.next(/no message.*Loading\.\.\.$/);
});

test('what a child logs of our own messages is not taken for its own', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { ask: HOLD } });
  const proxy = await startProxy(t, { upstream });
  const reply = (await legacyClient(proxy)).call('ask');
  const call = await upstream.held('ask');
  call.write(`received: ${call.raw}\n${rpc({ id: call.id, method: 'ping' })}\n`);
  const pong = await upstream.received.next((message) => message.id === call.id && !message.method);
  assert.deepEqual(pong.result, {});
  call.write(`received: ${pong.raw}\n`);
  call.answer('7');
  assert.equal((await reply).envelope.data, 7);
});

// Each gives a page's names and its nextCursor, from the request's cursor.
let fresh = 0;
const ENDLESS = {
  'the same page and cursor': [() => [['a', 'b'], 'more'], ['a', 'b']],
  'the same cursor on a new page': [(at) => [[at ? 'b' : 'a'], 'more'], ['a', 'b']],
  'an empty cursor': [() => [['a'], ''], ['a']],
  'a circle of cursors': [(at = 'a') => [[at], at === 'b' ? 'c' : 'b'], ['a', 'b', 'c']],
  'ever new cursors to one page': [() => [['a'], `${++fresh}`], ['a']],
  'ever new cursors to empty pages': [(at) => [at ? [] : ['a'], `${++fresh}`], ['a']],
};

async function walk(client, method, member) {
  const names = [];
  for (let cursor, pages = 0; pages < 200; pages++) {
    const { result } = await client.request(method, { cursor });
    names.push(...result[member].map((item) => item.name));
    cursor = result.nextCursor;
    if (cursor === undefined) return names;
  }
  return assert.fail(`${method} does not end`);
}

for (const [title, [pageAt, expected]] of Object.entries(ENDLESS)) {
  test(`a list with ${title} ends, for the proxy and for its clients`, async (t) => {
    const list = (member) => (request) => {
      const [names, nextCursor] = pageAt(request.params?.cursor);
      const items = names.map((name) => ({ name, inputSchema: { type: 'object' } }));
      return { [member]: items, nextCursor, ttlMs: 60_000, cacheScope: 'public' };
    };
    const methods = { 'tools/list': list('tools'), 'prompts/list': list('prompts') };
    const proxy = await startProxy(t, { upstream: await stdioUpstream(t, { methods }), ready: false });
    await proxy.log.next(`upstream ready: ${expected.length} tools`);
    await proxy.log.next(/^warning: .*tools\/list .*nextCursor/);
    const { json } = await restClient(proxy).get('/openapi.json');
    for (const name of expected) assert.ok(json.paths[`/${name}`]);

    for (const client of [await legacyClient(proxy), modernClient(proxy), modernClient(proxy)]) {
      assert.deepEqual(await walk(client, 'tools/list', 'tools'), expected);
      assert.deepEqual(await walk(client, 'prompts/list', 'prompts'), expected);
    }
  });
}
