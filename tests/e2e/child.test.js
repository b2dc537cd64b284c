// The supervised child.
import assert from 'node:assert/strict';
import { readdirSync, readlinkSync } from 'node:fs';
import { test } from 'node:test';
import {
  eventually,
  HOLD,
  isRunning,
  modernClient,
  restClient,
  rpc,
  runProxy,
  startProxy,
  stdioUpstream,
  tempDir,
  textResult,
} from './support/index.js';

const TOOLS = { slow: HOLD, height: '{"height": 7}' };

test("the child's output", async (t) => {
  const upstream = await stdioUpstream(t, { tools: TOOLS });
  const proxy = await startProxy(t, { upstream, config: '[upstream]\nmax_response = 4M\n' });
  const client = modernClient(proxy);

  await t.test('a line that is no message is logged, with its controls escaped', async () => {
    upstream.child.write('Loading\x1b[2J...\r\n{"level":"info"}\n\n');
    await proxy.log.next('Loading\\x1b[2J...');
    await proxy.log.next('{"level":"info"}');
    assert.equal((await client.call('height')).envelope.data.height, 7);
  });

  await t.test('a garbled error fails its call at once', async () => {
    const call = client.call('slow');
    upstream.child.send(rpc({ id: (await upstream.held()).id, error: 'boom' }));
    assert.equal((await call).envelope.error.code, 502);
  });

  await t.test('a flood on standard error stalls nothing, and is not all logged', async () => {
    upstream.child.stderr('a line of noise\n'.repeat(50_000));
    assert.equal((await client.call('height')).envelope.data.height, 7);
    await proxy.log.next('a line of noise');
    assert.ok(proxy.log.items.length < 5000);
  });

  await t.test('megabytes arrive whole, though split inside a character', async () => {
    const text = '€'.repeat(1_000_000);
    const call = client.call('slow');
    const request = await upstream.held();
    const bytes = Buffer.from(
      `${rpc({ id: request.id, result: textResult(JSON.stringify({ text })) })}\n`,
    );
    const middle = bytes.indexOf('€') + 1;
    request.write(bytes.subarray(0, middle));
    await proxy.settle();
    request.write(bytes.subarray(middle));
    assert.ok((await call).envelope.data.text === text);
  });

  await t.test('a reply over max_response fails its own call alone', async () => {
    const [large, small] = [client.call('slow', { large: true }), client.call('slow')];
    const held = [await upstream.held(), await upstream.held()];
    const { id } = held.find(({ args }) => args.large);
    upstream.child.write(`${rpc({ result: textResult('x'.repeat(5 << 20)), id })}\n`);
    assert.match((await large).envelope.error.message, /max_response/);
    held.find(({ args }) => !args.large).answer('1');
    assert.equal((await small).envelope.data, 1);
    assert.equal(upstream.children.items.length, 1);
  });

  await t.test("it holds none of the proxy's files or sockets", () => {
    const fds = `/proc/${upstream.child.pid}/fd`;
    const paths = readdirSync(fds).map((fd) => readlinkSync(`${fds}/${fd}`));
    assert.deepEqual(
      paths.filter((path) => path.startsWith(proxy.cacheDir)),
      [],
    );
    assert.equal(paths.filter((path) => path.startsWith('socket:')).length, 1); // to this test
  });
});

test('a timeout fails one call, and its late answer is still stored', async (t) => {
  const upstream = await stdioUpstream(t, { readOnly: true, tools: TOOLS });
  const proxy = await startProxy(t, {
    upstream,
    config: '[endpoint slow]\nttl = 1h\ntimeout = 100ms\n',
  });
  const rest = restClient(proxy);
  assert.equal((await rest.call('slow')).status, 504);
  (await upstream.held()).answer('{"late": true}');
  assert.equal((await rest.call('height')).status, 200); // whose answer came after that one
  assert.deepEqual((await rest.call('slow')).envelope.data, { late: true });
  assert.equal(upstream.calls('slow').length, 1);
});

test('when the child dies its calls fail at once, are not sent again, and it restarts', async (t) => {
  const upstream = await stdioUpstream(t, { tools: TOOLS });
  const proxy = await startProxy(t, { upstream });
  const call = modernClient(proxy).call('slow');
  await upstream.held();
  await upstream.child.kill();
  const { error } = (await call).envelope;
  assert.deepEqual([error.code, /signal 9/.test(error.message)], [503, true]);
  await proxy.log.next('upstream ready');
  assert.equal((await restClient(proxy).call('height')).status, 200);
  assert.equal(upstream.calls('slow').length, 1);
});

test('a child that ignores server/discover is initialized all the same', async (t) => {
  const upstream = await stdioUpstream(t, { tools: TOOLS, methods: { 'server/discover': HOLD } });
  assert.equal((await restClient(await startProxy(t, { upstream })).call('height')).status, 200);
});

test('a command that cannot start is an error at start-up', async (t) => {
  const args = ['--listen', '127.0.0.1:0', '--cache-dir', tempDir(t), '--', 'no-such-server'];
  const { status, stderr } = await runProxy(args);
  assert.equal(status, 1);
  assert.match(stderr, /cannot start "no-such-server": command not found/);
});

test('no descendant survives the proxy, even one that ignores SIGTERM behind a shell', async (t) => {
  const upstream = await stdioUpstream(t, { tools: TOOLS });
  const script = 'trap "" TERM; sleep 1000 & echo "sleeper $!" >&2; "$@"; wait';
  const proxy = await startProxy(t, { args: ['--', 'sh', '-c', script, 'sh', ...upstream.argv] });
  const [, sleeper] = /sleeper (\d+)/.exec(await proxy.log.next('sleeper'));
  assert.ok(isRunning(sleeper));
  await proxy.stop();
  await eventually(() => !isRunning(sleeper) && !isRunning(upstream.child.pid));
});
