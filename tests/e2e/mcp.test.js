// The MCP faces: JSON-RPC, both eras, sessions, batches and standard input.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  HOLD,
  legacyClient,
  META,
  MODERN,
  modernClient,
  proxyCommand,
  raw,
  rpc,
  run,
  send,
  sseClient,
  startProxy,
  stdioClient,
  stdioUpstream,
  tempDir,
  textResult,
} from './support/index.js';

const TOOLS = { echo: ({ args }) => JSON.stringify(args), slow: HOLD, height: '{"height": 7}' };
const CONFIG = '[endpoint height]\nttl = 1h\n';

test('JSON-RPC', async (t) => {
  const upstream = await stdioUpstream(t, { readOnly: true, tools: { ...TOOLS }, pageSize: 2 });
  const proxy = await startProxy(t, { upstream, config: CONFIG });
  const client = await legacyClient(proxy);

  await t.test('an id comes back as it was spelled, also on a hit', async () => {
    for (const id of ['1.0', '18446744073709551617', '"\\u0041"', '""', '-0', '1e2']) {
      const { text } = await client.call('height', {}, { id: raw(id) });
      assert.ok(text.startsWith(`{"jsonrpc":"2.0","id":${id},`), text);
    }
  });

  await t.test('requests with one id in one session each get their own answer', async () => {
    const calls = [1, 2, 3].map((n) => client.call('slow', { n }, { id: 7 }));
    const held = [await upstream.held(), await upstream.held(), await upstream.held()];
    for (const request of held.reverse()) request.answer(JSON.stringify(request.args));
    assert.deepEqual(
      (await Promise.all(calls)).map(({ envelope }) => envelope.data.n),
      [1, 2, 3],
    );
  });

  await t.test('what is malformed gets its error, and the session goes on', async () => {
    for (const [body, status, code] of [
      ['', 400, -32700],
      ['{"jsonrpc":"2.0","id":1,', 400, -32700],
      [Buffer.from('{"jsonrpc":"2.0","id":"\xff","method":"ping"}', 'latin1'), 400, -32700],
      ['7', 400, -32600],
      ['{"id":1,"method":"ping"}', 400, -32600],
      [rpc({ id: 1, method: 7 }), 400, -32600],
      [rpc({ id: {}, method: 'ping' }), 400, -32600],
      ['{"jsonrpc":"2.0","id":1,"method":"ping","method":"tools/call"}', 400, -32600],
      [rpc({ id: 1, method: 'tools/call', params: {} }), 200, -32602],
      [rpc({ id: 1, method: 'tools/call', params: { name: 'echo', arguments: [] } }), 200, -32602],
      [
        rpc({ id: 1, method: 'tools/call', params: raw('{"name":"echo","name":"slow"}') }),
        200,
        -32602,
      ],
      [rpc({ id: 1, method: 'no/such' }), 200, -32601],
    ]) {
      const reply = await client.post(body);
      assert.deepEqual([reply.status, reply.json.error.code], [status, code], String(body));
    }
    assert.equal((await client.post('{}', { 'content-type': 'text/plain' })).status, 415);
    assert.equal((await client.post('{}', { accept: 'text/html' })).status, 406);
    assert.deepEqual((await client.request('ping')).result, {});
  });

  await t.test('arguments reach the upstream with every digit, and no duplicate does', async () => {
    const numbers = '{"a":18446744073709551617,"b":9.901479000,"c":1e400}';
    await client.call('echo', raw(numbers));
    assert.ok(upstream.calls('echo').at(-1).raw.includes(numbers));
    const { error } = await client.call('echo', raw('{"x":{"a":1,"\\u0061":2}}'));
    assert.deepEqual([error.code, /duplicate/.test(error.message)], [-32602, true]);
  });

  await t.test('the list comes in its pages, at /mcp/ too', async () => {
    assert.deepEqual(
      (await client.listTools()).map(({ name }) => name),
      Object.keys(TOOLS),
    );
    const { json } = await send(proxy, {
      path: '/mcp/',
      body: rpc({ id: 1, method: 'tools/list' }),
    });
    assert.equal(json.result.nextCursor, '2');
  });

  await t.test(
    "a result keeps the upstream's _meta, other blocks and unknown members",
    async () => {
      const image = { type: 'image', data: 'AA==', mimeType: 'image/png' };
      upstream.tools.echo = {
        content: [image, { type: 'text', text: '1' }],
        _meta: { a: 1 },
        novel: 2,
      };
      const { result, envelope, headers } = await client.call('echo');
      assert.deepEqual(result._meta, { a: 1, 'ergo-mcp-proxy/cache': 'bypass',
      'ergo-mcp-proxy/detail': 'no-ttl',
      'ergo-mcp-proxy/key': /key="(\w+)"/.exec(headers['cache-status'])[1] });
      assert.deepEqual([envelope.data, result.content[1], result.novel], [1, image, 2]);
      assert.equal(result.structuredContent, undefined);
    },
  );

  await t.test("the upstream's JSON-RPC error stays one", async () => {
    upstream.tools.echo = (request) => request.fail(-32000, 'no', { data: { why: 1 } });
    assert.deepEqual((await client.call('echo')).error, {
      code: -32000,
      message: 'no',
      data: { why: 1 },
    });
  });
});

test('revision 2026-07-28', async (t) => {
  const region = { type: 'string', 'x-mcp-header': 'Region' };
  const definitions = { echo: { inputSchema: { type: 'object', properties: { region } } } };
  const upstream = await stdioUpstream(t, { tools: TOOLS, definitions, instructions: 'Ask.' });
  const client = modernClient(await startProxy(t, { upstream }));

  await t.test('server/discover describes an upstream that does not know it', async () => {
    const { result } = await client.request('server/discover');
    assert.equal(result.supportedVersions[0], MODERN);
    assert.deepEqual(
      [result.instructions, result._meta[`${META}serverInfo`].name],
      ['Ask.', 'scripted'],
    );
  });

  await t.test('results have a resultType, and lists have cache hints', async () => {
    assert.equal((await client.call('height')).result.resultType, 'complete');
    const { resultType, ttlMs, cacheScope } = (await client.request('tools/list')).result;
    assert.deepEqual([resultType, ttlMs, cacheScope], ['complete', 0, 'private']);
  });

  await t.test('headers must agree with the body', async () => {
    const status = async (args, headers) => {
      const reply = await client.call('echo', args, { headers });
      return [reply.status, reply.error?.code];
    };
    for (const name of ['mcp-method', 'mcp-name', 'mcp-protocol-version']) {
      for (const value of [undefined, 'other'])
        assert.deepEqual(await status({}, { [name]: value }), [400, -32020]);
    }
    assert.deepEqual(await status({ region: 'eu' }, { 'mcp-param-region': 'us' }), [400, -32020]);
    assert.deepEqual(await status({ region: 'eu' }, { 'mcp-param-region': '=?base64?ZXU=?=' }), [
      200,
      undefined,
    ]);
  });

  await t.test('an unknown revision is told the known ones', async () => {
    const { status, error } = await client.call(
      'echo',
      {},
      {
        meta: { [`${META}protocolVersion`]: '2099-01-01' },
        headers: { 'mcp-protocol-version': '2099-01-01' },
      },
    );
    assert.deepEqual([status, error.code, error.data.supported[0]], [400, -32022, MODERN]);
  });

  await t.test('an unknown or removed method is 404, as the Python SDK puts it too', async () => {
    upstream.methods['odd/one'] = (request) => request.fail(-32602, 'Invalid request parameters');
    for (const method of ['no/such', 'odd/one', 'ping']) {
      const { status, error } = await client.request(method);
      assert.deepEqual([status, error.code], [404, -32601], method);
    }
  });
});

test('a session outlives a restart and its place in memory, but not its deletion', async (t) => {
  const ask = async (request) =>
    JSON.stringify((await request.ask('elicitation/create', {})).result);
  const upstream = await stdioUpstream(t, { tools: { ...TOOLS, ask } });
  const proxy = await startProxy(t, { upstream, config: '[server]\nmax_sessions = 2\n' });
  const client = await legacyClient(proxy, { capabilities: { elicitation: {} } });
  await proxy.restart();
  for (let i = 0; i < 5; i++) await legacyClient(proxy);
  assert.match((await send(proxy, { path: '/metrics' })).text, /^ergo_mcp_proxy_sessions 2$/m);

  const call = client.call('ask');
  await client.respond((await call.events.next()).id, { action: 'decline' });
  assert.deepEqual((await call).envelope.data, { action: 'decline' });

  const forged = {
    'mcp-session-id': `${client.session[0] === 'A' ? 'B' : 'A'}${client.session.slice(1)}`,
  };
  assert.equal((await client.call('height', {}, { headers: forged })).status, 404);
  assert.equal(
    (await send(client.endpoint, { method: 'DELETE', headers: client.headers })).status,
    200,
  );
  assert.equal((await client.call('height')).status, 404);
});

test('batches are for revisions up to 2025-03-26', async (t) => {
  const proxy = await startProxy(t, { upstream: await stdioUpstream(t, { tools: TOOLS }) });
  const call = (id) =>
    rpc({ id, method: 'tools/call', params: { name: 'echo', arguments: { id } } });
  const notification = rpc({ method: 'notifications/initialized' });
  const old = await legacyClient(proxy, { revision: '2025-03-26' });

  const { json } = await old.post(`[${call(1)},${notification},7,${call('b')}]`);
  const answers = json.map(({ id, result, error }) => [
    id,
    result?.structuredContent.data.id ?? error.code,
  ]);
  assert.deepEqual(answers.sort(), [
    [null, -32600],
    [1, 1],
    ['b', 'b'],
  ]);
  assert.equal((await old.post(`[${notification}]`)).status, 202);
  assert.equal((await old.post('[]')).status, 400);
  assert.equal((await (await legacyClient(proxy)).post(`[${call(1)}]`)).status, 400);
});

test('an HTTP+SSE session ends with its stream', async (t) => {
  const proxy = await startProxy(t, { upstream: await stdioUpstream(t, { tools: TOOLS }) });
  const client = await sseClient(t, proxy);
  assert.deepEqual((await client.call('echo', { a: 1 })).envelope.data, { a: 1 });
  client.stream.abort();
  await proxy.settle();
  assert.equal((await client.post(rpc({ id: 1, method: 'ping' }))).status, 404);
});

test('--stdio answers all of its input, writes only messages, and exits at its end', async (t) => {
  const noisy = (request) => {
    request.write('not a message\n');
    return textResult('1');
  };
  const argv = proxyCommand(t, {
    upstream: await stdioUpstream(t, { tools: { noisy } }),
    stdio: true,
  });
  const lines = [
    `\uFEFF${rpc({ id: 1, method: 'initialize', params: { protocolVersion: '2025-06-18', capabilities: {} } })}`,
    '',
    '{oops',
    rpc({ id: 2, method: 'tools/call', params: { name: 'noisy' } }),
  ];
  const { status, stdout } = await run(argv, { input: lines.join('\r\n') });
  const messages = stdout.trimEnd().split('\n').map(JSON.parse);
  assert.equal(status, 0);
  assert.deepEqual(messages.map(({ id, error }) => id ?? error.code).sort(), [-32700, 1, 2]);
});

test('instances on --stdio share one cache', async (t) => {
  const upstream = await stdioUpstream(t, { tools: TOOLS });
  const options = {
    upstream,
    stdio: true,
    cacheDir: tempDir(t),
    config: `${CONFIG}[upstream]\ndirectory = /\n`,
  };
  const [first, second] = [await startProxy(t, options), await startProxy(t, options)];
  assert.equal((await (await stdioClient(first)).call('height')).outcome, 'miss');
  await first.stop();
  assert.equal(
    (await (await stdioClient(second, { era: 'modern' })).call('height')).outcome,
    'hit',
  );
});
