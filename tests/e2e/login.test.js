// The login and logout commands.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { defer, httpUpstream, listen, runProxy, tempDir } from './support/index.js';
import { authorizationServer, beginLogin, login, protect } from './support/oauth.js';

async function setUp(t, options, config = '') {
  const server = await authorizationServer(t, options);
  const upstream = protect(await httpUpstream(t, { tools: { height: '{}' } }), server);
  const dir = tempDir(t);
  const configure = (text) =>
    writeFileSync(
      join(dir, 'proxy.conf'),
      `[upstream]\nurl = ${upstream.url}\n[oauth]\ntoken_file = state/tokens\n${text}`,
    );
  configure(config);
  const flags = ['-c', join(dir, 'proxy.conf')];
  return { server, upstream, flags, configure, file: join(dir, 'state/tokens') };
}

const redirectOf = async (address) =>
  new URL((await fetch(address, { redirect: 'manual' })).headers.get('location'));

test('login keeps the tokens in a private file, and logout revokes and forgets them', async (t) => {
  const { server, upstream, flags, file } = await setUp(t);
  const { address, stderr } = await login(t, flags);
  assert.equal(address.searchParams.get('resource'), upstream.url);
  assert.equal(statSync(file).mode & 0o777, 0o600);
  assert.equal(statSync(dirname(file)).mode & 0o777, 0o700);
  assert.deepEqual(readdirSync(dirname(file)).sort(), ['tokens', 'tokens.lock']);
  assert.ok(server.issued.every((token) => !stderr.includes(token)));
  assert.match((await runProxy(['check', '--connect', ...flags])).stdout, /lists 1 tool/);

  assert.equal((await runProxy(['logout', ...flags])).stderr, 'Signed out.\n');
  assert.deepEqual(server.revoked, [server.issued[1]]);
  assert.equal(existsSync(file), false);
  assert.deepEqual(await runProxy(['logout', ...flags]), { status: 0, stdout: '', stderr: 'Not signed in.\n' });
  assert.match((await runProxy(['check', '--connect', ...flags])).stderr, /error: .*needs a sign-in/);
});

test("without a browser on the host, the browser's last address is pasted", async (t) => {
  const { flags, file } = await setUp(t);
  const { child, address } = await beginLogin(t, flags);
  child.stdin.write('\nhuh?\n');
  await child.log.next('Paste the whole address');
  child.stdin.end(` "${await redirectOf(address)}"\r\n`);
  assert.equal(await child.exit(), 0, child.log.tail());
  assert.ok(existsSync(file));
});

test('idle connections and other requests do not disturb a login', async (t) => {
  const { flags } = await setUp(t);
  const { child, address } = await beginLogin(t, flags);
  child.stdin.end();
  const back = await redirectOf(address);
  for (let i = 0; i < 10; i++) {
    const idle = connect(back.port, back.hostname).on('error', () => {});
    defer(t, () => idle.destroy());
    await once(idle, 'connect');
  }
  assert.equal((await fetch(`${back.origin}/favicon.ico`)).status, 404);
  assert.equal((await fetch(`${back.origin}/callback?code=x&state=y`)).status, 404);
  assert.equal((await fetch(back)).status, 200);
  assert.equal(await child.exit(), 0, child.log.tail());
});

test('a refusal, or an answer from another issuer, leaves the old sign-in alone', async (t) => {
  const { server, flags, file } = await setUp(t);
  await login(t, flags);
  const before = readFileSync(file, 'utf8');
  const cases = [
    [{ error: 'access_denied', error_description: 'no\x1b[2J' }, /refused: access_denied: no\\x1b/],
    [{ iss: `${server.origin}/`, error: 'believe_me' }, /another authorization server.*\)$/],
  ];
  for (const [changes, message] of cases) {
    const { child, address } = await beginLogin(t, flags);
    const back = await redirectOf(address);
    for (const [name, value] of Object.entries(changes)) back.searchParams.set(name, value);
    assert.equal((await fetch(back)).status, 400);
    assert.equal(await child.exit(), 1);
    assert.match(child.log.items.at(-1), message);
  }
  assert.equal(server.grants.items.length, 1);
  assert.equal(readFileSync(file, 'utf8'), before);
});

test('a given client is used with its own redirect_uri, and its secret is not stored', async (t) => {
  const spare = await listen(t, () => {});
  await spare.close();
  const { server, flags, file } = await setUp(
    t,
    { clients: { ours: 's3cret' }, metadata: { scopes_supported: ['offline_access'] } },
    `client_id = ours\nclient_secret = s3cret\nscope = a b\nredirect_uri = ${spare.origin}/back`,
  );
  const { searchParams } = (await login(t, flags)).address;
  assert.equal(searchParams.get('redirect_uri'), `${spare.origin}/back`);
  assert.equal(searchParams.get('scope'), 'a b offline_access');
  assert.equal(searchParams.get('prompt'), 'consent');
  assert.deepEqual(Object.keys(server.clients), ['ours']);
  assert.doesNotMatch(readFileSync(file, 'utf8'), /s3cret/);
});

test('login names what is wrong with a server', async (t) => {
  const { server, upstream, flags } = await setUp(t);
  const cases = [
    [{ code_challenge_methods_supported: ['plain'] }, {}, /does not declare PKCE/],
    [{ registration_endpoint: undefined }, {}, /set client_id in \[oauth\]/],
    [{ issuer: `${server.origin}/other` }, {}, /names another issuer/],
    [{ authorization_endpoint: 'javascript:alert(1)' }, {}, /is not an HTTPS address/],
    [{ padding: 'x'.repeat(300_000) }, {}, /larger than 256 KB/],
    [{}, { resource: `${upstream.url}x` }, /is for another resource/],
    [{}, { authorization_servers: [] }, /names no authorization server/],
  ];
  for (const [ofServer, ofUpstream, message] of cases) {
    [server.metadata, upstream.metadata] = [ofServer, ofUpstream];
    const { status, stdout, stderr } = await runProxy(['login', ...flags]);
    assert.deepEqual([status, stdout], [1, ''], stderr);
    assert.match(stderr, message);
  }
  upstream.intercept = undefined;
  assert.match((await runProxy(['login', ...flags])).stderr, /publishes no OAuth metadata/);
});

test('settings that cannot work are refused with their cause', async (t) => {
  const { flags, configure } = await setUp(t);
  const cases = [
    ['client_secret = a', /needs its client_id/],
    ['grant = client_credentials\nclient_id = a', /needs client_id, and client_secret/],
    ['[upstream]\nheader = Authorization: Bearer a', /cannot go with header/],
    ['[upstream]\nforward_header = Authorization', /cannot go with forward_header/],
    ['parameter = audience', /is not NAME=VALUE/],
    ['parameter = st%61te=x', /is not NAME=VALUE/],
    ...['state=x', 'State=', 'code_challenge=', 'code_challenge_method=plain', 'redirect_uri=x', 'request_uri=x'].map(
      (text) => [`parameter = ${text}`, /cannot be set/],
    ),
    ['[cache]\ndir = state', /inside the cache directory/],
  ];
  for (const [text, message] of cases) {
    configure(text);
    const { status, stderr } = await runProxy(['login', ...flags]);
    assert.equal(status, 2, stderr);
    assert.match(stderr, message);
  }
  assert.match((await runProxy(['login'])).stderr, /needs an upstream with a url/);
});
