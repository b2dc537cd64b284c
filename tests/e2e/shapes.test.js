// Results and schemas whose shape some client or revision does not expect.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import {
  defer,
  httpUpstream,
  legacyClient,
  modernClient,
  restClient,
  startProxy,
  stdioUpstream,
  textResult,
} from './support/index.js';

test('a result without content gives its answer', async (t) => {
  const tools = {
    old: { toolResult: { height: 7 } },
    text: { toolResult: 'seven blocks' },
    nested: { toolResult: textResult('{"height": 7}') },
    bare: { content: null, height: 7 },
    failed: { toolResult: 'no such block', isError: true },
    nestedFailure: { toolResult: textResult('no such block', { isError: true }) },
  };
  const upstream = await stdioUpstream(t, { tools });
  const client = modernClient(await startProxy(t, { upstream }));
  for (const name of ['old', 'nested', 'bare']) {
    const { envelope, result } = await client.call(name);
    assert.deepEqual(envelope.data, { height: 7 }, name);
    assert.ok(!('toolResult' in result) && !('height' in result), 'it is not sent twice');
  }
  assert.equal((await client.call('text')).envelope.data._text, 'seven blocks');
  for (const name of ['failed', 'nestedFailure']) {
    const { result, text } = await client.call(name);
    assert.equal(result.isError, true);
    assert.match(text, /no such block/);
  }
});

test('an older client gets objects where 2026-07-28 allows any JSON', async (t) => {
  const values = { list: [1, 2], number: 7, text: 'a', nothing: null, object: { a: 1 } };
  const object = { type: 'object', properties: { a: true, b: false } };
  const definitions = {
    list: { outputSchema: { type: 'array', items: { type: 'number' } } },
    number: { outputSchema: { anyOf: [{ type: 'number' }, { type: 'object' }] } },
    object: { inputSchema: object, outputSchema: object },
  };
  const tools = Object.fromEntries(
    Object.entries(values).map(([name, value]) => [
      name,
      textResult(JSON.stringify(value), { structuredContent: value }),
    ]),
  );
  const upstream = await stdioUpstream(t, { readOnly: true, era: 'modern', tools, definitions });
  const proxy = await startProxy(t, { upstream, config: '[endpoint *]\nnormalize = off\nttl = 1m' });
  const older = new Client({ name: 'older', version: '1' });
  await older.connect(new StreamableHTTPClientTransport(new URL('/mcp', proxy.url)));
  defer(t, () => older.close());

  const listed = (await older.listTools()).tools;
  assert.deepEqual(
    listed.map((tool) => tool.outputSchema),
    [...Array(4), { type: 'object', properties: { a: {}, b: { not: {} } } }],
  );
  const newer = modernClient(proxy);
  assert.deepEqual((await newer.listTools())[0].outputSchema, definitions.list.outputSchema);
  for (const [name, value] of Object.entries(values)) {
    const { content, structuredContent } = await older.callTool({ name });
    const expected = { nothing: undefined, object: value };
    assert.deepEqual(structuredContent, name in expected ? expected[name] : { result: value });
    assert.equal(content[0].text, JSON.stringify(value));
    const hit = await newer.call(name);
    assert.equal(hit.outcome, 'hit');
    assert.deepEqual(hit.result.structuredContent, value);
  }
});

test('error -32020 refreshes the tool list, and the call is sent once more', async (t) => {
  const mismatch = (call) => call.fail(-32020, 'Header mismatch', { status: 400 });
  let header = 'mcp-param-region';
  const upstream = await httpUpstream(t, {
    era: 'modern',
    tools: { query: (call) => call.headers[header] ?? mismatch(call), broken: mismatch },
  });
  const proxy = await startProxy(t, { upstream });
  const annotate = (name) => {
    header = `mcp-param-${name}`;
    const region = { type: 'string', 'x-mcp-header': name };
    upstream.definitions.query = { inputSchema: { type: 'object', properties: { region } } };
  };
  const client = await legacyClient(proxy);
  for (const [name, caller] of Object.entries({ region: client, zone: restClient(proxy) })) {
    annotate(name);
    assert.equal((await caller.call('query', { region: 'west' })).envelope.data._text, 'west');
  }
  assert.equal(upstream.calls('query').length, 4);

  assert.equal((await client.call('broken')).error.code, -32020);
  assert.equal(upstream.calls('broken').length, 2);
});

test('an array that a budget has cut is an object for an older client too', async (t) => {
  const structuredContent = Array.from({ length: 2000 }, (_, i) => i);
  const upstream = await stdioUpstream(t, {
    era: 'modern',
    tools: { list: textResult(JSON.stringify(structuredContent), { structuredContent }) },
    definitions: { list: { outputSchema: { type: 'array' } } },
  });
  const config = '[endpoint *]\nnormalize = auto\nmax_tokens = 600';
  const proxy = await startProxy(t, { upstream, config });
  const client = await legacyClient(proxy);
  const { result: shown, _proxy_note: note } = (await client.call('list')).result.structuredContent;
  assert.match(note, /^Cut to fit/);
  assert.ok(shown.length > 0 && shown.length < structuredContent.length);

  // A newer client would get the bare array, which cannot say that it is a part.
  const { result } = await modernClient(proxy).call('list');
  assert.deepEqual([result.structuredContent, result.isError], [undefined, true]);
});
