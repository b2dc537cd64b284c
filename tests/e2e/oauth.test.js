// The running proxy in front of an upstream that needs a sign-in. login.test.js has the commands.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import {
  eventually,
  HOLD,
  httpUpstream,
  legacyClient,
  makeCertificate,
  respond,
  restClient,
  runProxy,
  send,
  sseUpstream,
  startProxy,
  tempDir,
  TRUSTED,
} from './support/index.js';
import { authorizationServer, login, protect } from './support/oauth.js';

const CACHED = '[endpoint whoami slow]\nttl = 1h\n[endpoint fresh echo]\nwrites = off\n';

async function setUp(t, { serve = httpUpstream, config = '', ...options } = {}) {
  const server = await authorizationServer(t, options);
  const whoami = ({ headers }) => JSON.stringify({ user: server.grantOf(headers)?.user });
  const echo = ({ headers }) => JSON.stringify({ got: headers.authorization });
  const tools = { whoami, fresh: whoami, echo, slow: HOLD, write: '{}' };
  const upstream = protect(await serve(t, { tools }), server);
  const env = { XDG_STATE_HOME: tempDir(t) };
  const start = (more) => startProxy(t, { upstream, env, config: CACHED + config, ...more });
  const signIn = (user = 'ann') => {
    server.user = user;
    return login(t, upstream.args, { env });
  };
  return { server, upstream, env, start, signIn };
}

const statusOf = async (proxy) => (await send(proxy, { path: '/status?format=json' })).json.upstream;
const refreshes = (server) => server.grants.items.filter((form) => form.refresh_token).length;

async function ask(proxy, tool = 'whoami') {
  const reply = await restClient(proxy).call(tool);
  assert.equal(reply.status, 200, reply.text);
  return [reply.envelope.data.user, /; hit/.test(reply.headers['cache-status']) ? 'hit' : 'asked'];
}

for (const serve of [httpUpstream, sseUpstream]) {
  test(`calls name the command, and a running proxy picks up its login (${serve.name})`, async (t) => {
    const { server, upstream, env, start } = await setUp(t, { serve });
    const proxy = await start({ ready: false });
    const refused = await restClient(proxy).call('whoami');
    const command = `ergo-mcp-proxy login -c ${proxy.configFile} --url ${upstream.url}`;
    assert.equal(refused.status, 502);
    assert.ok(refused.text.includes(`needs a sign-in: run \`${command}\``), refused.text);
    const status = await statusOf(proxy);
    assert.ok(status.needs_sign_in && status.sign_in.includes(command));

    await login(t, command.split(' ').slice(2), { env });
    assert.deepEqual(await ask(proxy), ['ann', 'asked']);
    assert.equal((await (await legacyClient(proxy)).call('fresh')).envelope.data.user, 'ann');
    assert.equal((await statusOf(proxy)).needs_sign_in, false);

    server.expire();
    assert.equal((await restClient(proxy).call('echo')).envelope.data.got, 'Bearer ***');
  });
}

test('a token is refreshed before it expires, and the cache stays', async (t) => {
  const { server, start, signIn } = await setUp(t, { lifetime: 4 });
  await signIn();
  const proxy = await start();
  await ask(proxy);
  server.lifetime = 3600;
  await server.grants.next((form) => form.refresh_token);
  assert.deepEqual(await ask(proxy), ['ann', 'hit']);
  assert.deepEqual(await ask(proxy, 'fresh'), ['ann', 'asked']);
  await proxy.restart();
  assert.deepEqual(await ask(proxy), ['ann', 'hit']);
  assert.equal(refreshes(server), 1);
});

test('after a 401, many calls through several processes share one refresh', async (t) => {
  const { server, upstream, start, signIn } = await setUp(t);
  await signIn();
  const proxies = await Promise.all([start(), start(), start()]);
  for (const round of [1, 2]) {
    server.expire();
    await Promise.all(proxies.flatMap((proxy) => [...Array(10)].map(() => ask(proxy, 'fresh'))));
    assert.equal(refreshes(server), round);
    assert.equal(upstream.calls('fresh').length, 30 * round);
  }
});

test('an upstream that refuses every token gets one refresh, not one for each call', async (t) => {
  const { server, upstream, start, signIn } = await setUp(t);
  await signIn();
  const proxy = await start();
  upstream.authority = await authorizationServer(t);
  for (let i = 0; i < 5; i++) {
    assert.match((await restClient(proxy).call('fresh')).text, /no longer valid: run `.* login/);
  }
  assert.equal(refreshes(server), 1);
});

test('when the sign-in ends, stale answers go on, and no token shows anywhere', async (t) => {
  const config = '[endpoint whoami]\nttl = 1ms\nstale_if_error = 1h\n[server]\nlog_level = debug';
  const { server, start, signIn } = await setUp(t, { config });
  await signIn();
  const proxy = await start();
  await ask(proxy);
  assert.equal((await restClient(proxy).call('echo')).envelope.data.got, 'Bearer ***');

  await proxy.stored();
  server.revoke();
  const refused = await restClient(proxy).call('fresh');
  assert.match(refused.text, /needs a sign-in.*ergo-mcp-proxy login/);
  assert.equal((await ask(proxy))[0], 'ann');
  assert.equal(refreshes(server), 1);
  await proxy.log.next(/invalid_grant: unknown: \*\*\*/);
  const seen = [refused.text, JSON.stringify(await statusOf(proxy)), ...proxy.log.items];
  seen.push(readFileSync(join(proxy.cacheDir, readdirSync(proxy.cacheDir, { recursive: true }).find((name) => name.endsWith('data.mdb'))), 'latin1'));
  for (const token of server.issued) assert.ok(!seen.join().includes(token));

  await proxy.restart({ ready: false });
  assert.equal((await ask(proxy))[0], 'ann');
});

test('an authorization server that is down ends no sign-in', async (t) => {
  const { server, start, signIn } = await setUp(t);
  await signIn();
  const proxy = await start();
  server.intercept = (_, response) => respond(response, 503, 'later', 'text/plain') ?? true;
  server.expire();
  assert.match((await restClient(proxy).call('fresh')).text, /cannot renew.*HTTP status 503/);
  assert.equal((await statusOf(proxy)).needs_sign_in, false);
  server.intercept = undefined;
  await eventually(async () => (await restClient(proxy).call('fresh')).status === 200);
});

for (const jwt of [false, true]) {
  test(`another login never sees the former's entries (${jwt ? 'JWT' : 'opaque'})`, async (t) => {
    const { upstream, env, start, signIn } = await setUp(t, { jwt, config: '[cache]\nnamespace = n' });
    await signIn('ann');
    const proxy = await start();
    await ask(proxy);
    const [annsSession] = upstream.sessions;

    await signIn('bob');
    assert.deepEqual(await ask(proxy), ['bob', 'asked']);
    assert.notEqual(upstream.calls('whoami').at(-1).headers['mcp-session-id'], annsSession);
    await proxy.reload(`${CACHED}[cache]\nnamespace = n`);
    assert.deepEqual(await ask(proxy), ['bob', 'hit']);
    await signIn('ann');
    assert.deepEqual(await ask(proxy), ['ann', jwt ? 'hit' : 'asked']);

    await runProxy(['logout', ...upstream.args], { env });
    assert.match((await restClient(proxy).call('whoami')).text, /needs a sign-in/);
  });
}

test("a call that was queued before a new login is not stored as the former's", async (t) => {
  const config = '[upstream]\nmax_concurrent = 1';
  const { upstream, start, signIn } = await setUp(t, { jwt: true, config });
  await signIn('ann');
  const proxy = await start();
  const running = restClient(proxy).call('slow');
  await upstream.held('slow');
  const queued = restClient(proxy).call('whoami');
  await proxy.settle(queued);
  await signIn('bob');
  await Promise.all([running, queued]);
  await signIn('ann');
  assert.deepEqual(await ask(proxy), ['ann', 'asked']);
});

test('a session that is being opened during a new login is not used for it', async (t) => {
  const { server, upstream, start, signIn } = await setUp(t);
  await signIn('ann');
  const proxy = await start();
  upstream.methods.initialize = HOLD;
  const connecting = legacyClient(proxy);
  const anns = await upstream.held('initialize');
  delete upstream.methods.initialize;
  await signIn('bob');
  assert.deepEqual(await ask(proxy), ['bob', 'asked']);
  const opened = anns.channel.response.getHeader('mcp-session-id');
  anns.answer({ protocolVersion: upstream.revision, capabilities: { tools: {} } });

  await (await connecting).call('fresh');
  const { headers } = upstream.calls('fresh')[0];
  assert.equal(server.grantOf(headers).user, 'bob');
  assert.notEqual(headers['mcp-session-id'], opened);
});

test('an authorization server over HTTPS has to be trusted by ca_file', async (t) => {
  const tls = makeCertificate(t);
  TRUSTED.push(tls.cert);
  const config = `[upstream]\nca_file = ${tls.caFile}\n`;
  const { server, upstream, env, start } = await setUp(t, { tls, config });
  const untrusted = await runProxy(['login', ...upstream.args], { env });
  assert.equal(untrusted.status, 1);
  assert.match(untrusted.stderr, /certificate/);

  const proxy = await start({ ready: false });
  await login(t, ['-c', proxy.configFile, ...upstream.args], { env });
  server.expire();
  await eventually(async () => (await restClient(proxy).call('fresh')).status === 200);
  assert.equal(refreshes(server), 1);
});

test('the next login asks for a scope that a call has missed', async (t) => {
  const { upstream, start, signIn } = await setUp(t);
  upstream.needs = (body) => body.includes('"name":"write"') && 'write';
  await signIn();
  const proxy = await start();
  assert.match((await restClient(proxy).call('write')).text, /lacks the scope .*write.*login/);
  await ask(proxy, 'fresh');
  assert.equal((await statusOf(proxy)).needs_sign_in, true);
  assert.equal((await signIn()).address.searchParams.get('scope'), 'read write');
  assert.equal((await restClient(proxy).call('write')).status, 200);
  assert.equal((await statusOf(proxy)).needs_sign_in, false);
});

test('client credentials need no login', async (t) => {
  const clients = { one: 'p@ss: 1', two: 'p@ss: 1' };
  const { server, upstream, start } = await setUp(t, { clients });
  const as = (id, secret) =>
    `${CACHED}[oauth]\ngrant = client_credentials\nclient_id = ${id}\nclient_secret = ${secret}`;
  const proxy = await start({ config: as('one', 'p@ss: 1') });
  assert.deepEqual(await ask(proxy), ['one', 'asked']);
  server.expire();
  assert.deepEqual(await ask(proxy, 'fresh'), ['one', 'asked']);
  await proxy.restart();
  assert.deepEqual(await ask(proxy), ['one', 'hit']);
  const asked = { grant_type: 'client_credentials', scope: 'read', resource: upstream.url };
  assert.deepEqual(server.grants.items, [asked, asked]);

  const other = await authorizationServer(t, { clients });
  upstream.authority = other;
  assert.match((await restClient(proxy).call('fresh')).text, /client_id belongs to .* set issuer/);
  assert.deepEqual(other.grants.items, []);
  upstream.authority = server;

  await proxy.restart({ config: `${as('one', 'p@ss: 1')}\nparameter = organization=other` });
  assert.deepEqual(await ask(proxy), ['one', 'asked']);
  assert.equal(server.grants.items.at(-1).organization, 'other');
  await proxy.restart({ config: as('two', 'p@ss: 1') });
  assert.deepEqual(await ask(proxy), ['two', 'asked']);
  await proxy.restart({ config: as('three', 'wrong'), ready: false });
  assert.match((await restClient(proxy).call('fresh')).text, /client credentials.*invalid_client/);
});

test('a token goes to no other url, and a damaged file is named', async (t) => {
  const { upstream, server } = await setUp(t);
  const flags = ['--token-file', join(tempDir(t), 'tokens')];
  await login(t, [...upstream.args, ...flags]);
  const other = await httpUpstream(t, { tools: { height: '{}' } });
  const proxy = await startProxy(t, { upstream: other, args: flags });
  await proxy.log.next(/^warning: .*tokens: it holds the sign-in for another url/);
  writeFileSync(flags[1], '{"access_token": ');
  await proxy.log.next(/^warning: .*tokens: it is damaged/);
  assert.ok(other.requests.items.every(({ headers }) => !headers.authorization));
  assert.equal(refreshes(server), 0);
});
