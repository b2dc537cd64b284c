// Life as a service: systemd, stopping, reloading and the log.
import assert from 'node:assert/strict';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import {
  eventually,
  HOLD,
  launch,
  legacyClient,
  modernClient,
  proxyCommand,
  rawSocket,
  restClient,
  send,
  startProxy,
  stdioUpstream,
  tempDir,
} from './support/index.js';

const TOOLS = { height: '{"height": 7}', slow: HOLD };
const HEIGHT = 'GET /height HTTP/1.1\r\nHost: localhost\r\n\r\n';

// Node has no datagram sockets of this family. → heard(text), which waits for a message.
async function notifySocket(t, path) {
  const socat = launch(t, ['socat', '-d', '-d', '-u', `UNIX-RECV:${path}`, 'STDOUT']);
  await socat.log.next('starting data transfer');
  let unread = '';
  socat.stdout.on('data', (chunk) => (unread += chunk));
  return async (text) => {
    await eventually(() => unread.includes(text));
    unread = unread.slice(unread.indexOf(text) + text.length);
  };
}

test('systemd hears of readiness, health, reloading and stopping, and the child does not', async (t) => {
  const path = join(tempDir(t), 'notify');
  const heard = await notifySocket(t, path);
  const upstream = await stdioUpstream(t, { tools: TOOLS });
  const proxy = await startProxy(t, {
    upstream,
    env: { NOTIFY_SOCKET: path, WATCHDOG_USEC: '100000' },
  });
  assert.equal(upstream.child.env.NOTIFY_SOCKET, undefined);
  for (const text of ['READY=1', 'STATUS=Serving;', 'WATCHDOG=1', 'WATCHDOG=1']) await heard(text);
  await proxy.reload('');
  for (const text of ['RELOADING=1', 'READY=1']) await heard(text);
  await proxy.stop();
  await heard('STOPPING=1');
  await heard('EXTEND_TIMEOUT_USEC=30000000'); // the default drain_timeout, and 20 s
});

test('the call that activates the socket is answered', async (t) => {
  const socketPath = join(tempDir(t), 'proxy.sock');
  const argv = proxyCommand(t, {
    upstream: await stdioUpstream(t, { tools: TOOLS }),
    listen: null,
  });
  const child = launch(t, ['systemd-socket-activate', '-l', socketPath, ...argv]);
  await child.log.next('Listening on');
  const { envelope } = await restClient({ url: 'http://localhost', socketPath }).call('height');
  assert.equal(envelope.data.height, 7);
  assert.equal(await child.kill(), 0);
  assert.ok(statSync(socketPath).isSocket()); // it is systemd's, for the next start
});

test('under the journal, lines carry their priority', async (t) => {
  const script = 'JOURNAL_STREAM=$(stat -Lc %d:%i /proc/$$/fd/2) exec "$@"';
  const upstream = await stdioUpstream(t, { tools: TOOLS });
  const child = launch(
    t,
    proxyCommand(t, { upstream, wrapper: ['sh', '-c', script, 'sh'], args: ['--ttl', '1m'] }),
  );
  assert.match(await child.log.next('listening on'), /^<6>listening/);
  assert.match(await child.log.next('not known to read'), /^<4>/);
});

test('SIGTERM lets calls finish within drain_timeout, closes streams, and exits 0', async (t) => {
  const upstream = await stdioUpstream(t, { tools: TOOLS });
  const proxy = await startProxy(t, { upstream, config: '[server]\ndrain_timeout = 1h\n' });
  const client = await legacyClient(proxy);
  const streams = [
    client.listen(),
    modernClient(proxy).request('subscriptions/listen', { notifications: {} }),
  ];
  await Promise.all(streams.map(({ head }) => head));
  const call = client.call('slow');
  const held = await upstream.held();
  const stopped = proxy.stop();
  await Promise.all(streams);
  held.answer('1');
  assert.equal((await call).envelope.data, 1);
  await Promise.all([stopped, upstream.child.closed]);

  await proxy.start({ config: '[server]\ndrain_timeout = 50ms\n' });
  const endless = client.call('slow');
  await upstream.held();
  await proxy.stop();
  assert.equal((await endless).envelope.error.code, 503);
});

test('SIGHUP', async (t) => {
  const upstream = await stdioUpstream(t, { readOnly: true, tools: TOOLS });
  const config = '[endpoint height]\nttl = 1h\n';
  const proxy = await startProxy(t, { upstream, config });
  const socket = await rawSocket(t, proxy);
  const isHit = async () => {
    await socket.write(HEIGHT);
    return /hit/.test((await socket.replies.next()).headers['cache-status']);
  };

  await t.test('keeps connections, calls and the cache', async () => {
    await isHit();
    const call = restClient(proxy).call('slow');
    const held = await upstream.held();
    await proxy.reload(`${config}timeout = 9s\n`);
    held.answer('1');
    assert.deepEqual(
      [(await call).status, await isHit(), upstream.children.items.length],
      [200, true, 1],
    );
  });

  await t.test('with a bad file names its line, and changes nothing', async () => {
    await proxy.reload('[endpoint height]\ntll = 0\n', 'not reloaded');
    await proxy.log.next(/proxy\.conf:5: .*"ttl"/);
    assert.equal(await isHit(), true);
  });

  await t.test('applies a shorter ttl to what is stored', async () => {
    await proxy.reload('[endpoint height]\nttl = 1ms\n');
    await eventually(async () => !(await isHit()));
  });

  await t.test('says which settings need a restart', async () => {
    await proxy.reload(`${config}[upstream]\nenv = A=b\n`);
    await proxy.log.next(/need a restart: .*env/);
  });

  await t.test('tells clients that the tool list has changed', async (t) => {
    const client = await legacyClient(proxy);
    const stream = client.listen();
    t.after(stream.abort);
    await stream.head;
    await proxy.reload(`${config}[endpoint slow]\nhide = on\n`);
    assert.equal((await stream.events.next()).method, 'notifications/tools/list_changed');
    assert.deepEqual(
      (await client.listTools()).map(({ name }) => name),
      ['height'],
    );
    assert.equal((await client.call('slow')).error.code, -32602);
  });
});

test('the access log has one line for a call, whatever its name', async (t) => {
  const upstream = await stdioUpstream(t, { tools: TOOLS });
  const proxy = await startProxy(t, { upstream, config: '[server]\naccess_log = on\n' });
  await send(proxy, { path: '/height', body: { password: 's3cret' } });
  assert.match(
    await proxy.log.next('endpoint='),
    /endpoint="height" outcome=bypass status=200 duration_ms=[\d.]+ key=[0-9a-f]{12} detail=no-ttl$/,
  );
  await modernClient(proxy).call('a\nerror: \x1b[2J');
  assert.match(
    await proxy.log.next('endpoint='),
    /endpoint="a\\nerror: \\u001b\[2J" outcome=bypass status=404/,
  );
});
