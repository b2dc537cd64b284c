// What passes through beside tool calls, in each pairing of eras.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  envelopeOf,
  HOLD,
  httpUpstream,
  legacyClient,
  META,
  modernClient,
  rawSocket,
  startProxy,
  stdioClient,
  stdioUpstream,
  textResult,
} from './support/index.js';

const CAPABILITIES = { tools: { listChanged: true }, resources: { subscribe: true }, logging: {} };
const FORM = { message: 'Who?', requestedSchema: { type: 'object', properties: {} } };
const ELICITS = { capabilities: { elicitation: {} } };
const CACHED = '[endpoint slow ask]\nttl = 1h\n';

const clientOf = (era, proxy, options) =>
  (era === 'modern' ? modernClient : legacyClient)(proxy, options);
const named = (method) => (message) => message.method === method;

// A tool that asks for a name in the way of the upstream's era, and answers with what it was told.
const ASKING = {
  legacy: async (request) => {
    const { result, error } = await request.ask('elicitation/create', FORM);
    return JSON.stringify(result?.content ?? { refused: error.message });
  },
  modern: ({ params }) =>
    params.requestState === 'asked'
      ? JSON.stringify(params.inputResponses.who.content)
      : {
          resultType: 'input_required',
          requestState: 'asked',
          inputRequests: { who: { method: 'elicitation/create', params: FORM } },
        },
};

const ANSWERING = {
  async legacy(client, result) {
    const call = client.call('ask');
    await client.respond((await call.events.next(named('elicitation/create'))).id, result);
    return call;
  },
  async modern(client, result) {
    const { resultType, inputRequests, requestState } = (await client.call('ask')).result;
    assert.equal(resultType, 'input_required');
    const inputResponses = { [Object.keys(inputRequests)[0]]: result };
    return client.request('tools/call', { name: 'ask', inputResponses, requestState });
  },
};

// → an Inbox of changes to the tool list and to one resource.
async function subscribe(t, client, uri) {
  const notifications = { toolsListChanged: true, resourceSubscriptions: [uri] };
  const stream =
    client.era === 'modern'
      ? client.request('subscriptions/listen', { notifications })
      : client.listen();
  t.after(stream.abort);
  await stream.head;
  if (client.era === 'legacy')
    assert.deepEqual((await client.request('resources/subscribe', { uri })).result, {});
  return stream.events;
}

for (const [transport, serve] of [
  ['stdio', stdioUpstream],
  ['HTTP', httpUpstream],
]) {
  for (const [from, to] of [
    ['legacy', 'legacy'],
    ['legacy', 'modern'],
    ['modern', 'legacy'],
    ['modern', 'modern'],
  ]) {
    test(`${from} client → ${to} ${transport} upstream`, async (t) => {
      const upstream = await serve(t, {
        era: to,
        capabilities: CAPABILITIES,
        tools: { slow: HOLD, ask: ASKING[to] },
        methods: {
          'odd/one': ({ params }) => ({ got: params.novel }),
          'resources/subscribe': {},
          'resources/unsubscribe': {},
          'logging/setLevel': {},
        },
      });
      const proxy = await startProxy(t, { upstream, config: CACHED });
      const client = await clientOf(from, proxy, ELICITS);

      await t.test('an unknown method passes through', async () => {
        assert.equal((await client.request('odd/one', { novel: 5 })).result.got, 5);
      });

      await t.test("a client's notification passes through", async () => {
        await client.notify('notifications/novel', { n: 1 });
        assert.equal((await upstream.next('notifications/novel')).params.n, 1);
      });

      await t.test('progress and logs stream before the result', async () => {
        if (from === 'legacy') await client.request('logging/setLevel', { level: 'info' });
        const call = client.call(
          'slow',
          {},
          {
            meta: { progressToken: 'mine', [`${META}logLevel`]: 'info' },
            options: { refresh: true },
          },
        );
        const request = await upstream.held();
        assert.doesNotMatch(request.raw, /ergo-mcp-proxy\/options/);
        request.progress(1, 2);
        assert.deepEqual((await call.events.next()).params, {
          progressToken: 'mine',
          progress: 1,
          total: 2,
        });
        for (const level of ['debug', 'error'])
          request.notify('notifications/message', { level, data: 'x' });
        assert.equal((await call.events.next()).params.level, 'error');
        request.answer('1');
        assert.equal((await call).envelope.data, 1);
      });

      await t.test('the client is asked for input, and its answer is not cached', async () => {
        for (const name of ['Ada', 'Bob']) {
          const { envelope } = await ANSWERING[from](client, {
            action: 'accept',
            content: { name },
          });
          assert.deepEqual(envelope.data, { name });
        }
      });

      await t.test('subscribers hear of changes', async (t) => {
        const events = await subscribe(t, client, 'note://a');
        for (const uri of ['note://b', 'note://a'])
          upstream.notify('notifications/resources/updated', { uri });
        assert.equal(
          (await events.next(named('notifications/resources/updated'))).params.uri,
          'note://a',
        );
        upstream.notify('notifications/tools/list_changed');
        await events.next(named('notifications/tools/list_changed'));
      });
    });
  }
}

test("a shared child's question is refused if nobody can answer, or it is unclear who", async (t) => {
  const upstream = await stdioUpstream(t, { tools: { slow: HOLD, ask: ASKING.legacy } });
  const proxy = await startProxy(t, { upstream, config: CACHED });
  const { capabilities } = (await upstream.next('initialize')).params;
  assert.ok(capabilities.sampling && capabilities.elicitation);
  const unable = await legacyClient(proxy);
  assert.match((await unable.call('ask')).envelope.data.refused, /capability/);

  const [one, other] = [await legacyClient(proxy, ELICITS), await legacyClient(proxy, ELICITS)];
  const running = other.call('slow');
  const held = await upstream.held();
  const asked = await one.call('ask');
  assert.match(asked.envelope.data.refused, /several clients/);
  held.answer('1');
  assert.deepEqual([asked.events, (await running).events], [[], []]);
});

test("with --stdio, a child that asked for roots too early gets the client's", async (t) => {
  const upstream = await stdioUpstream(t);
  const proxy = await startProxy(t, { upstream, stdio: true });
  const hello = await upstream.next('initialize');
  assert.ok(hello.params.capabilities.roots);
  assert.ok((await hello.ask('roots/list')).error);

  const client = await stdioClient(proxy, { capabilities: { roots: {} } });
  const asked = (await upstream.next('notifications/roots/list_changed')).ask('roots/list');
  await client.respond((await client.events.next(named('roots/list'))).id, { roots: [] });
  assert.deepEqual((await asked).result, { roots: [] });
});

test('lists and resources are cached as their hints allow, until they change', async (t) => {
  const read = ({ params: { uri } }) => ({
    contents: [],
    ttlMs: 60_000,
    cacheScope: uri.split(':')[0],
  });
  const upstream = await stdioUpstream(t, {
    era: 'modern',
    capabilities: CAPABILITIES,
    methods: { 'resources/read': read },
  });
  const client = modernClient(await startProxy(t, { upstream }));
  const isHit = async (uri) =>
    /hit/.test((await client.request('resources/read', { uri })).headers['cache-status']);
  assert.deepEqual([await isHit('private:a'), await isHit('private:a')], [false, false]);
  assert.deepEqual(
    [await isHit('public:a'), await isHit('public:a'), await isHit('public:b')],
    [false, true, false],
  );

  const events = await subscribe(t, client, 'public:a');
  upstream.notify('notifications/resources/updated', { uri: 'public:a' });
  await events.next(named('notifications/resources/updated'));
  assert.equal(await isHit('public:a'), false);
});

test('a task is passed on as it is and never cached, and its result is normalized', async (t) => {
  const task = { taskId: 't1', status: 'working' };
  const done = textResult('Height: 7');
  await t.test('2025-11-25', async (t) => {
    const upstream = await stdioUpstream(t, {
      tools: { slow: { task } },
      methods: { 'tasks/result': done },
    });
    const client = await legacyClient(await startProxy(t, { upstream, config: CACHED }));
    for (const turn of [1, 2]) {
      assert.deepEqual((await client.request('tools/call', { name: 'slow', task: {} })).result, {
        task,
      });
      assert.equal(upstream.calls().length, turn);
    }
    const { envelope } = await client.request('tasks/result', { taskId: 't1' });
    assert.deepEqual([envelope.data, envelope.meta.endpoint], [{ height: 7 }, 'slow']);
  });
  await t.test('2026-07-28', async (t) => {
    const upstream = await stdioUpstream(t, {
      era: 'modern',
      tools: { slow: { resultType: 'task', ...task } },
      methods: { 'tasks/get': task },
    });
    const client = modernClient(await startProxy(t, { upstream, config: CACHED }));
    const get = async () =>
      (await client.request('tasks/get', { taskId: 't1' }, { headers: { 'mcp-name': 't1' } }))
        .result;
    assert.deepEqual((await client.call('slow')).result, { resultType: 'task', ...task });
    assert.equal((await get()).status, 'working');
    upstream.methods['tasks/get'] = { ...task, status: 'completed', result: done };
    const { status, result } = await get();
    assert.deepEqual([status, envelopeOf(result).data], ['completed', { height: 7 }]);
  });
});

test('a cancellation is passed on as forward_cancel says, but not for a cached call', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { slow: HOLD, write: HOLD, sync: '1' } });
  const proxy = await startProxy(t, { upstream, config: CACHED });
  const client = await legacyClient(proxy);
  const isPassedOn = async (name) => {
    const call = client.call(name);
    const { id } = await upstream.held();
    await client.notify('notifications/cancelled', { requestId: call.id });
    assert.equal((await call).message, undefined);
    await client.call('sync');
    return upstream.received.items.some(({ params }) => params?.requestId === id);
  };
  assert.equal(await isPassedOn('write'), false);
  await proxy.reload(`${CACHED}[upstream]\nforward_cancel = on\n`);
  assert.deepEqual([await isPassedOn('write'), await isPassedOn('slow')], [true, false]);
});

test('hanging up cancels a call in 2026-07-28', async (t) => {
  const upstream = await httpUpstream(t, { era: 'modern', tools: { write: HOLD } });
  const call = modernClient(await startProxy(t, { upstream })).call('write');
  const { channel } = await upstream.held();
  call.abort();
  await channel.closed;
  assert.equal(channel.response.writableEnded, false);
});

test('a reader that stalls is dropped, and holds up nobody', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { slow: HOLD, height: '7' } });
  const proxy = await startProxy(t, { upstream });
  const client = await legacyClient(proxy);
  const { body, headers } = client.compose(
    'tools/call',
    { name: 'slow' },
    { meta: { progressToken: 1 } },
  );
  const fields = {
    ...headers,
    host: 'localhost',
    'content-type': 'application/json',
    'content-length': body.length,
  };
  const socket = await rawSocket(t, proxy);
  socket.pause();
  await socket.write(
    `POST /mcp HTTP/1.1\r\n${Object.entries(fields)
      .map((f) => `${f.join(': ')}\r\n`)
      .join('')}\r\n${body}`,
  );
  const request = await upstream.held();
  const { progressToken } = request.params._meta;
  for (let progress = 0; progress < 32; progress++) {
    request.notify('notifications/progress', {
      progressToken,
      progress,
      message: 'x'.repeat(1 << 20),
    });
  }
  assert.equal((await client.call('height')).envelope.data, 7);
  await proxy.log.next('too slowly');
  request.answer('1');
});
