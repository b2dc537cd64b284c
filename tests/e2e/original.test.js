// format = raw: the upstream's own result, from the same entry as the envelope.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { test } from 'node:test';
import {
  eventually,
  HOLD,
  legacyClient,
  modernClient,
  raw,
  restClient,
  restUpstream,
  startProxy,
  stdioUpstream,
} from './support/index.js';

const CONFIG = '[endpoint *]\nttl = 1h\n';
const OVER_REST = { query: '_format=raw' };
const OVER_MCP = { options: { format: 'raw' } };

// Spacing, escapes and numbers that any re-encoding would change.
const resultWith = (text) =>
  `{ "content" : [{"type":"text", "text":${JSON.stringify(text)}}],\t"_meta":{"x":"\\u00e9"}, ` +
  '"extra": [1.10, 123456789012345678901234567890] }';
const rows = (count) =>
  JSON.stringify(
    Array.from({ length: count }, (_, n) => ({ n, id: randomBytes(32).toString('hex') })),
    null,
    2,
  );
const statsOf = async (proxy) => JSON.parse((await proxy.cache('stats', '--json')).stdout);

for (const [name, result, config = ''] of [
  ['a small answer', '{"content":[{"type":"text","text":"Height:  7"}]}'],
  ['an answer with members of its own', resultWith(rows(2))],
  ['an answer that the budget cuts', resultWith(rows(500)), 'max_tokens = 500\n'],
  ['a passthrough answer', resultWith(rows(20)), 'normalize = off\n'],
  ['a large answer', resultWith(rows(15_000))],
]) {
  test(`${name} comes back byte for byte, also after a restart`, async (t) => {
    const upstream = await stdioUpstream(t, { tools: { get: raw(result) } });
    const proxy = await startProxy(t, { upstream, config: CONFIG + config });
    assert.equal((await restClient(proxy).call('get', {}, OVER_REST)).text, result);
    await proxy.restart();

    const { envelope, headers } = await restClient(proxy).get('get');
    assert.equal(envelope.success, true);
    for (let turn = 0; turn < 4; turn++) {
      const again = await restClient(proxy).call('get', {}, OVER_REST);
      assert.equal(again.text, result);
      assert.notEqual(again.headers.etag, headers.etag);
      assert.equal((await modernClient(proxy).call('get')).outcome, 'hit');
    }
    for (const client of [modernClient(proxy), await legacyClient(proxy)]) {
      const reply = await client.call('get', {}, OVER_MCP);
      const { _meta: meta, ...members } = JSON.parse(result);
      for (const [member, value] of Object.entries(members))
        assert.deepEqual(reply.result[member], value);
      assert.deepEqual([reply.result._meta.x, reply.outcome], [meta?.x, 'hit']);
      assert.equal(reply.result.structuredContent, undefined);
    }
    assert.equal(upstream.calls('get').length, 1);
  });
}

test('callers that share one upstream call each get their own format', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { get: HOLD } });
  const proxy = await startProxy(t, { upstream, config: CONFIG });
  const first = restClient(proxy).call('get');
  const held = await upstream.held('get');
  const second = restClient(proxy).call('get', {}, OVER_REST);
  await proxy.settle(second);
  held.answer(raw(resultWith('{"n": 1}')));
  assert.deepEqual((await first).envelope.data, { n: 1 });
  assert.equal((await second).text, resultWith('{"n": 1}'));
});

test('an uncached answer and a failure have their originals too', async (t) => {
  const failure = '{"content":[{"type":"text","text":"Error: the node is down"}]}';
  const tools = { good: raw(resultWith('ok')), bad: raw(failure) };
  const proxy = await startProxy(t, { upstream: await stdioUpstream(t, { tools }) });
  assert.equal((await restClient(proxy).call('good', {}, OVER_REST)).text, resultWith('ok'));
  const { status, text } = await restClient(proxy).call('bad', {}, OVER_REST);
  assert.deepEqual([status, text], [502, failure]);
  assert.equal((await modernClient(proxy).call('bad', {}, OVER_MCP)).result.isError, undefined);
});

test("a REST bridge's body is the original, and is never served as a page", async (t) => {
  const tools = { json: '{"n":  1.0}', page: (call) => call.respond(200, '<p>hi', 'text/html') };
  const proxy = await startProxy(t, { upstream: await restUpstream(t, { tools }), config: CONFIG });
  const json = await restClient(proxy).call('json', {}, OVER_REST);
  assert.deepEqual([json.text, json.headers['content-type']], ['{"n":  1.0}', 'application/json']);
  const page = await restClient(proxy).call('page', {}, OVER_REST);
  assert.equal(page.text, '<p>hi');
  assert.match(page.headers['content-type'], /^text\/plain/);
  const { result } = await modernClient(proxy).call('json', {}, OVER_MCP);
  assert.deepEqual(result.content, [{ type: 'text', text: '{"n":  1.0}' }]);
});

test('a small entry gives an MCP client what the miss gave, and takes under 2 KB', async (t) => {
  const tools = { get: () => JSON.stringify({ 'a"b': randomBytes(245).toString('hex') }) };
  const proxy = await startProxy(t, { upstream: await stdioUpstream(t, { tools }), config: CONFIG });
  const miss = await modernClient(proxy).call('get', { n: 0 });
  for (let n = 1; n < 1000; n++) await restClient(proxy).call('get', { n });
  await eventually(async () => (await statsOf(proxy)).entries === 1000);
  const hit = await modernClient(proxy).call('get', { n: 0 });
  assert.deepEqual({ ...hit.result, _meta: 0 }, { ...miss.result, _meta: 0 });
  const { bytes } = await statsOf(proxy);
  assert.ok(bytes / 1000 < 2048, `${bytes / 1000} bytes an entry`);
});
