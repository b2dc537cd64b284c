// Each stated limit: at it, just over it, and at ten times, under a cap on memory.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  eventually,
  HOLD,
  legacyClient,
  modernClient,
  raw,
  rawSocket,
  restClient,
  rpc,
  send,
  startProxy,
  stdioClient,
  stdioUpstream,
  textResult,
} from './support/index.js';

const env = { ASAN_OPTIONS: 'hard_rss_limit_mb=400:quarantine_size_mb=16' };
const nested = (depth) => `${'{"a":'.repeat(depth - 1)}{}${'}'.repeat(depth - 1)}`;
const padded = (size, make) => make('x'.repeat(size - make('').length));

// `attempt(n)` gives undefined if n was accepted, and else the refusal.
async function assertLimit(limit, refusal, attempt) {
  assert.equal(await attempt(limit), undefined);
  for (const n of [limit + 1, 10 * limit])
    assert.match((await attempt(n)) ?? 'accepted', refusal, `at ${n}`);
  assert.equal(await attempt(limit), undefined);
}

const refusalOf = ({ status, json }) =>
  json?.error ? `${status} ${json.error.message}` : undefined;

test('sizes', async (t) => {
  const reply = (id, text) => rpc({ id, result: textResult(text) });
  const tools = {
    ok: '1',
    deep: ({ args }) => nested(args.n),
    sized: (request) =>
      request.write(`${padded(request.args.n, (text) => reply(request.id, text))}\n`),
  };
  const upstream = await stdioUpstream(t, { tools });
  const config = '[server]\nmax_request = 1M\n[upstream]\nmax_response = 2M\n';
  const proxy = await startProxy(t, { upstream, config, env });
  const [rest, client] = [restClient(proxy), await legacyClient(proxy, { revision: '2025-03-26' })];
  const exchange = async (text) => {
    const socket = await rawSocket(t, proxy);
    socket.write(text);
    return refusalOf(await socket.replies.next());
  };
  const START = 'POST /ok HTTP/1.1\r\nHost: localhost\r\n';
  const bodyOf = (n) => padded(n, (text) => `{"a":"${text}"}`);

  await t.test('the head', () =>
    assertLimit(32 << 10, /^431 .*32 KB/, (n) =>
      exchange(padded(n, (text) => `${START}X: ${text}\r\n\r\n`)),
    ),
  );
  await t.test('headers', () =>
    assertLimit(100, /^431 .*100/, (n) => exchange(`${START}${'X: y\r\n'.repeat(n - 1)}\r\n`)),
  );
  await t.test('max_request', () =>
    assertLimit(1 << 20, /^413 .*max_request/, (n) =>
      exchange(`${START}Content-Length: ${n}\r\n\r\n${bodyOf(n)}`),
    ),
  );
  await t.test('max_request, chunked', () =>
    assertLimit(1 << 20, /^413 .*max_request/, (n) =>
      exchange(
        `${START}Transfer-Encoding: chunked\r\n\r\n${n.toString(16)}\r\n${bodyOf(n)}\r\n0\r\n\r\n`,
      ),
    ),
  );
  await t.test('max_request, on standard input', async (t) => {
    const piped = await stdioClient(await startProxy(t, { upstream, config, env, stdio: true }));
    await assertLimit(1 << 20, /max_request/, async (n) => {
      piped.post(padded(n, (text) => rpc({ method: 'ping', params: { text }, id: 'p' })));
      return (await piped.events.next(({ id }) => id === 'p')).error?.message;
    });
  });
  await t.test('nesting of arguments, over MCP', () =>
    assertLimit(128, /^400 .*128/, async (n) => refusalOf(await client.call('ok', raw(nested(n))))),
  );
  await t.test('nesting of arguments, over REST', () =>
    assertLimit(128, /^400 .*128/, async (n) => refusalOf(await rest.call('ok', nested(n)))),
  );
  await t.test('a batch', () =>
    assertLimit(1000, /^400 .*1000/, async (n) =>
      refusalOf(await client.post(`[${Array(n).fill(rpc({ id: 1, method: 'ping' }))}]`)),
    ),
  );
  await t.test("a tool's name", () =>
    assertLimit(1024, /1024/, async (n) => {
      tools['x'.repeat(n)] = '1';
      return refusalOf(await client.call('x'.repeat(n)));
    }),
  );
  await t.test('max_response', () =>
    assertLimit(2 << 20, /^502 .*max_response/, async (n) =>
      refusalOf(await rest.call('sized', { n })),
    ),
  );
  await t.test('nesting of an answer, past which it is kept as text', () =>
    assertLimit(400, /^whole$/, async (n) => {
      const { _text: text } = (await rest.call('deep', { n })).envelope.data;
      return text && (text === nested(n) ? 'whole' : 'changed');
    }),
  );
});

test('counts', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { slow: HOLD } });
  const proxy = await startProxy(t, { upstream, env });
  const times = async (n, make) => {
    const made = [];
    while (made.length < n) made.push(await make());
    return made;
  };

  await t.test('max_queued', async () => {
    await proxy.reload('[upstream]\nmax_concurrent = 2\nmax_queued = 6\n');
    await assertLimit(8, /^503 .*max_queued/, async (n) => {
      const calls = Array.from({ length: n }, () => restClient(proxy).call('slow'));
      await proxy.settle(...calls);
      await times(8, async () => (await upstream.held()).answer('1'));
      const refusals = (await Promise.all(calls)).map(refusalOf).filter(Boolean);
      assert.equal(refusals.length, n - 8);
      return refusals[0];
    });
  });

  await t.test('max_sessions', async () => {
    const clients = await times(80, () => legacyClient(proxy));
    await proxy.restart({ config: '[server]\nmax_sessions = 8\n' });
    await assertLimit(8, /^503 .*max_sessions/, async (n) => {
      const streams = [];
      for (const client of clients.slice(0, n))
        await streams[streams.push(client.listen()) - 1].head;
      const refusal = n > 8 ? refusalOf(await streams[8]) : undefined;
      assert.equal((await streams[7].head).status, 200);
      for (const stream of streams) stream.abort();
      await proxy.settle();
      return refusal;
    });
  });

  await t.test('max_connections', () =>
    assertLimit(8, /^503 .*max_connections/, async (n) => {
      await proxy.restart({ config: '[server]\nmax_connections = 8\n' });
      const sockets = await times(n, () => rawSocket(t, proxy));
      sockets.at(-1).write('GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n');
      return refusalOf(await sockets.at(-1).replies.next());
    }),
  );
});

test('a request that takes too long to send gets 408, and an idle connection is closed', async (t) => {
  const config = '[server]\nrequest_timeout = 100ms\nidle_timeout = 1s\n';
  const proxy = await startProxy(t, { upstream: await stdioUpstream(t), config });
  const [slow, idle] = [await rawSocket(t, proxy), await rawSocket(t, proxy)];
  await slow.write('POST /x HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{');
  assert.match(refusalOf(await slow.replies.next()), /^408 .*request_timeout/);
  assert.equal(await idle.closed(), '');
});

test('clients cannot take the descriptors that the upstream needs', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { ok: '1' } });
  const proxy = await startProxy(t, { upstream, wrapper: ['prlimit', '--nofile=64'] });
  const sockets = await Promise.all(Array.from({ length: 100 }, () => rawSocket(t, proxy)));
  await Promise.race(sockets.map((socket) => socket.replies.closed));
  await proxy.log.next(/^warning: max_connections is lowered/);
  await upstream.child.kill();
  await proxy.log.next('upstream ready');
  for (const socket of sockets) socket.destroy();
  await eventually(() =>
    send(proxy, { path: '/healthz' }).then(
      ({ status }) => status === 200,
      () => false,
    ),
  );
  assert.equal((await modernClient(proxy).call('ok')).envelope.data, 1);
});
