// Authorization servers that depart from the specifications as well-known providers do.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { eventually, httpUpstream, restClient, runProxy, startProxy, tempDir } from './support/index.js';
import { authorizationServer, beginLogin, login, protect } from './support/oauth.js';

const clients = { ours: 's3cret' };
const CLIENT = 'client_id = ours\nclient_secret = s3cret';
const SERVICE = `${CLIENT}\ngrant = client_credentials`;

async function setUp(t, options) {
  const server = await authorizationServer(t, options);
  const upstream = protect(await httpUpstream(t, { tools: { height: '{}' } }), server);
  const dir = tempDir(t);
  const file = join(dir, 'tokens');
  const configOf = (lines) => `[upstream]\nurl = ${upstream.url}\n[oauth]\ntoken_file = ${file}\n${lines}\n`;
  const flagsOf = (lines = '') => {
    writeFileSync(join(dir, 'proxy.conf'), configOf(lines));
    return ['-c', join(dir, 'proxy.conf')];
  };

  // Signs in, and then calls through two renewals.
  async function works(lines = '') {
    const { address } = await login(t, flagsOf(lines));
    const proxy = await startProxy(t, { config: configOf(lines) });
    for (let i = 0; i < 2; i++) {
      server.expire();
      const reply = await restClient(proxy).call('height');
      assert.equal(reply.status, 200, reply.text);
    }
    return { proxy, query: address.searchParams };
  }

  // The error of a login that gets as far as the browser, and of one that does not.
  async function failsLate(lines) {
    const { child, address } = await beginLogin(t, flagsOf(lines));
    await (await fetch(address)).text();
    assert.equal(await child.exit(), 1);
    return child.log.items.at(-1);
  }
  async function failsEarly(lines) {
    const { status, stdout, stderr } = await runProxy(['login', ...flagsOf(lines)]);
    assert.deepEqual([status, stdout], [1, ''], stderr);
    return stderr;
  }
  return { server, upstream, file, flagsOf, works, failsLate, failsEarly };
}

const adviceIn = (error) => /set `(.*)` in \[oauth\]/.exec(error)?.[1] ?? assert.fail(error);

for (const [listed, claimed] of [['/', ''], ['', '/']]) {
  test(`an issuer is listed as "ORIGIN${listed}" and calls itself "ORIGIN${claimed}"`, async (t) => {
    const { server, upstream, works, flagsOf } = await setUp(t);
    upstream.metadata = { authorization_servers: [server.origin + listed] };
    server.metadata = { issuer: server.origin + claimed };
    await works();
    for (const end of ['', '/']) await login(t, flagsOf(`issuer = ${server.origin}${end}`));
  });
}

test('a refresh token comes only for access_type=offline', async (t) => {
  const amend = (reply, grant) => (grant.access_type === 'offline' ? reply : { ...reply, refresh_token: undefined });
  const { works, flagsOf } = await setUp(t, { amend, metadata: { scopes_supported: ['offline_access'] } });
  await works();
  assert.match((await login(t, flagsOf('parameter = access_type='))).stderr, /gave no refresh token.*parameter = /);
});

test('a refresh token comes only after a page of consent, which a later login skips', async (t) => {
  let logins = 0;
  const amend = (reply, grant) => (grant.prompt === 'consent' || logins === 1 ? reply : { ...reply, refresh_token: undefined });
  const { works } = await setUp(t, { amend, veto: (sent) => void (logins += 'response_type' in sent) });
  assert.equal((await works()).query.get('prompt'), null);
  await works();
});

test('a bearer token has another name or place, and one that needs a proof is refused', async (t) => {
  const { server, works, failsLate, flagsOf } = await setUp(t, { amend: (reply) => ({ ...reply, token_type: 'user' }) });
  await works();
  server.amend = (reply) => ({ ok: true, authed_user: reply });
  await login(t, flagsOf());
  server.amend = (reply) => ({ ...reply, token_type: 'DPoP' });
  assert.match(await failsLate(), /type DPoP, not Bearer/);
});

for (const step of ['response_type', 'grant_type']) {
  test(`resource is refused beside ${step}, and is left out only on request`, async (t) => {
    const veto = (sent) => (sent[step] && 'resource' in sent ? { error: 'invalid_target' } : undefined);
    const { works, failsLate } = await setUp(t, { veto });
    assert.equal(adviceIn(await failsLate()), 'parameter = resource=');
    await works('parameter = resource=');
  });
}

test('only administrators may pass prompt=consent', async (t) => {
  const veto = (sent) => sent.prompt && { error: 'access_denied', error_description: 'AADSTS90094' };
  const { works, failsLate } = await setUp(t, { veto, metadata: { scopes_supported: ['offline_access'] } });
  assert.equal(adviceIn(await failsLate()), 'parameter = prompt=');
  assert.equal((await works('parameter = prompt=')).query.get('scope'), 'read offline_access');
});

test('a server that is silent about PKCE has to be vouched for', async (t) => {
  const { server, works, failsEarly } = await setUp(t, { metadata: { code_challenge_methods_supported: undefined } });
  const line = adviceIn(await failsEarly());
  assert.deepEqual((await works(line)).query.getAll('code_challenge_method'), ['S256']);
  server.metadata.code_challenge_methods_supported = ['plain'];
  assert.match(await failsEarly(line), /does not declare PKCE/);
});

test('a parameter reaches each request as text, in the place of ours', async (t) => {
  const { server, works } = await setUp(t);
  const { query } = await works('parameter = audience=a b&state=é\nparameter = resource=api://x');
  assert.equal(query.getAll('state').length, 1);
  assert.deepEqual(query.getAll('resource'), ['api://x']);
  for (const sent of [Object.fromEntries(query), ...server.grants.items]) {
    assert.deepEqual([sent.audience, sent.resource], ['a b&state=é', 'api://x']);
  }
});

const renewals = {
  'needs the scope': { veto: (sent) => sent.refresh_token && sent.scope !== 'read' && { error: 'invalid_request' } },
  'needs the scope that was granted': {
    metadata: { scopes_supported: ['offline_access'] },
    amend: (reply) => ({ ...reply, scope: 'less' }),
    veto: (sent) => sent.refresh_token && sent.scope !== 'less offline_access' && { error: 'invalid_request' },
  },
  'takes no scope, and does not say why': { veto: (sent) => sent.refresh_token && sent.scope && { error: 'invalid_request' } },
  'takes no scope': {
    veto: (sent) =>
      sent.refresh_token && sent.scope && { error: 'invalid_request', error_description: 'scope is not supported' },
  },
};
for (const [name, options] of Object.entries(renewals)) {
  test(`a renewal ${name}`, async (t) => {
    await (await setUp(t, options)).works();
  });
}

for (const error of ['invalid_request', 'invalid_client']) {
  test(`a renewal that fails with ${error} keeps the refresh token`, async (t) => {
    const { server, file, works } = await setUp(t);
    const { proxy } = await works();
    const before = readFileSync(file, 'utf8');
    server.veto = (sent) => ({ error: sent.scope ? error : 'invalid_grant' });
    server.expire();
    assert.match((await restClient(proxy).call('height')).text, new RegExp(`cannot renew.*${error}.* login`));
    assert.equal(readFileSync(file, 'utf8'), before);
    server.veto = undefined;
    await eventually(async () => (await restClient(proxy).call('height')).status === 200);
  });
}

test("an issuer without its tenant's path is accepted once it is named", async (t) => {
  const { server, upstream, works, failsEarly } = await setUp(t, { tenant: '/tenant' });
  const line = `issuer = ${server.origin}`;
  assert.equal(adviceIn(await failsEarly()), line);
  assert.equal(adviceIn(await failsEarly(`${line}/tenant`)), line);
  const other = await authorizationServer(t);
  upstream.metadata = { authorization_servers: [other.origin, `${server.origin}/tenant`] };
  await works(line);
});

test("another server may name the issuer only with that issuer's endpoints", async (t) => {
  const { server, upstream, flagsOf, failsEarly } = await setUp(t, { clients });
  const other = await authorizationServer(t, { clients });
  upstream.metadata = { authorization_servers: [other.origin] };
  const lines = `${SERVICE}\nissuer = ${server.origin}`;
  assert.match(await failsEarly(lines), /authorization server is .* and \[oauth\] issuer is/);
  other.metadata = { issuer: server.origin };
  assert.match(await failsEarly(lines), /endpoints that are not that issuer's/);

  other.metadata = await (await fetch(`${server.origin}/.well-known/oauth-authorization-server`)).json();
  assert.match(await failsEarly(SERVICE), /names another issuer/);
  assert.equal((await runProxy(['login', ...flagsOf(lines)])).status, 0);
  assert.deepEqual(other.grants.items, []);
});

for (const takes of ['basic', 'basic+id', 'post']) {
  test(`a secret is taken only as ${takes}, which the metadata does not tell`, async (t) => {
    const metadata = { token_endpoint_auth_methods_supported: undefined };
    const { server, works, flagsOf, failsEarly } = await setUp(t, { clients, takes, metadata });
    await works(CLIENT);
    assert.equal(server.grants.items.filter((form) => form.refresh_token).length, 2);
    assert.equal((await runProxy(['login', ...flagsOf(SERVICE)])).status, 0);
    assert.match(await failsEarly(SERVICE.replace('s3cret', 'wrong')), /invalid_client.*check client_id/);
    server.veto = () => ({ error: 'invalid_request', error_description: 'unknown resource' });
    assert.equal(adviceIn(await failsEarly(SERVICE)), 'parameter = resource=');
  });
}

test('one server departs in all these ways at once', async (t) => {
  const { server, works } = await setUp(t, {
    clients,
    tenant: '/tenant',
    takes: 'post',
    amend: (reply, grant) => ({ ...reply, token_type: 'user', refresh_token: grant.access_type && reply.refresh_token }),
    veto: (sent) => (sent.resource || sent.prompt || (sent.refresh_token && !sent.scope) ? { error: 'invalid_request' } : undefined),
  });
  server.metadata = { issuer: `${server.origin}/`, scopes_supported: ['offline_access'] };
  await works(`${CLIENT}\nissuer = ${server.origin}\nparameter = resource=\nparameter = prompt=`);
});
