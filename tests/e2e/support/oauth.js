// An OAuth authorization server on loopback, and an upstream that wants its tokens.
//
//   const server = await authorizationServer(t, options)    the options stay writable:
//     user        who signs in at /authorize
//     lifetime    expires_in, in seconds
//     jwt         true for tokens that name their subject; otherwise they are opaque
//     tls         a certificate from makeCertificate()
//     metadata    members to lay over its metadata
//     clients     {id: secret} of registered clients
//     intercept   (request, response, form) → true if it has answered
//     tenant      a path under which it is listed, and has its metadata
//     takes       the one way in which it takes a secret: 'basic', 'basic+id' or 'post'
//     veto        (parameters) → the error for an authorization or token request, if any
//     amend       (reply, grant) → the token reply to send instead
//   server.origin, .issued (every token), .grants (an Inbox of token requests' forms)
//   server.expire()              no access token is good any more
//   server.revoke()              nor is any refresh token; each of those is good for one use
//   server.grantOf(headers)      {user, scope} for a request's valid token
//
//   protect(upstream, server)             a scripted upstream answers 401 without a valid token
//   const { address, child } = await beginLogin(t, flags, options)
//   await login(t, flags, options)        plays the browser too, and asserts success → {stderr, address}
import assert from 'node:assert/strict';
import { createHash, randomUUID } from 'node:crypto';
import { resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { respond } from './http-upstream.js';
import { send } from './http.js';
import { Inbox } from './inbox.js';
import { launch } from './process.js';
import { assertSanitary } from './proxy.js';
import { listen } from './scope.js';
import { onLines } from './wire.js';

const json = (response, status, value) => respond(response, status, JSON.stringify(value));
const base64url = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');

class AuthorizationServer {
  user = 'ann';
  lifetime = 3600;
  tenant = '';
  takes = 'basic';
  clients = {};
  issued = [];
  revoked = [];
  grants = new Inbox('the token requests');
  #codes = new Map();
  #access = new Map();
  #refresh = new Map();

  expire() {
    this.#access.clear();
  }

  revoke() {
    this.expire();
    this.#refresh.clear();
  }

  grantOf(headers) {
    const grant = this.#access.get(/^Bearer (.*)/.exec(headers.authorization)?.[1]);
    return grant?.until > Date.now() ? grant : undefined;
  }

  #describe() {
    return {
      issuer: this.origin,
      authorization_endpoint: `${this.origin}/authorize`,
      token_endpoint: `${this.origin}/token`,
      registration_endpoint: `${this.origin}/register`,
      revocation_endpoint: `${this.origin}/revoke`,
      code_challenge_methods_supported: ['S256'],
      token_endpoint_auth_methods_supported: ['none', 'client_secret_basic'],
      ...this.metadata,
    };
  }

  #authorize(query, response) {
    const code = randomUUID();
    this.#codes.set(code, { ...query, user: this.user });
    const answer = this.veto?.(query) ?? { code };
    const back = new URLSearchParams({ ...answer, state: query.state, iss: this.#describe().issuer });
    response.writeHead(302, { location: `${query.redirect_uri}?${back}` }).end();
  }

  #clientOf(form, headers) {
    const basic = /^Basic (.*)/.exec(headers.authorization)?.[1];
    const [id, secret] = basic ? atob(basic).split(':').map(decodeURIComponent) : [form.client_id, form.client_secret];
    const way = basic ? `basic${form.client_id ? '+id' : ''}` : 'post';
    const isKnown = id in this.clients && this.clients[id] === secret;
    return isKnown && (!secret || way === this.takes) ? id : undefined;
  }

  #redeem(form, client) {
    if (form.grant_type === 'client_credentials') return { user: client, scope: form.scope };
    const [key, known] = form.code ? [form.code, this.#codes] : [form.refresh_token, this.#refresh];
    const grant = known.get(key);
    known.delete(key);
    if (grant?.resource !== form.resource) return undefined;
    if (!form.code) return grant;
    const challenge = createHash('sha256').update(form.code_verifier).digest('base64url');
    const fits = grant.code_challenge === challenge && grant.redirect_uri === form.redirect_uri;
    return fits ? grant : undefined;
  }

  #token(form, request, response) {
    this.grants.push(form);
    const client = this.#clientOf(form, request.headers);
    if (!client) return json(response, 401, { error: 'invalid_client' });
    const error = this.veto?.(form);
    if (error) return json(response, 400, error);
    const grant = this.#redeem(form, client);
    if (!grant) {
      return json(response, 400, {
        error: 'invalid_grant',
        error_description: `unknown: ${form.refresh_token}`,
      });
    }
    const claims = { sub: grant.user, jti: randomUUID() };
    const access = this.jwt ? `e30.${base64url(claims)}.c2ln` : randomUUID();
    const refresh = form.grant_type === 'client_credentials' ? undefined : randomUUID();
    this.#access.set(access, { ...grant, until: Date.now() + this.lifetime * 1000 });
    this.#refresh.set(refresh, grant);
    this.issued.push(...[access, refresh].filter(Boolean));
    const reply = { access_token: access, refresh_token: refresh, token_type: 'bearer', expires_in: this.lifetime };
    return json(response, 200, this.amend?.(reply, grant) ?? reply);
  }

  async handle(request, response) {
    const { pathname, searchParams } = new URL(request.url, this.origin);
    const form = Object.fromEntries(new URLSearchParams(await text(request)));
    if (await this.intercept?.(request, response, form)) return undefined;
    if (pathname === '/authorize') return this.#authorize(Object.fromEntries(searchParams), response);
    if (pathname === '/token') return this.#token(form, request, response);
    if (pathname === '/revoke') return json(response, 200, { count: this.revoked.push(form.token) });
    if (pathname === '/register') {
      const id = randomUUID();
      this.clients[id] = undefined;
      return json(response, 201, { client_id: id });
    }
    const isMetadata = pathname === `/.well-known/oauth-authorization-server${this.tenant}`;
    return json(response, isMetadata ? 200 : 404, isMetadata ? this.#describe() : {});
  }
}

export async function authorizationServer(t, options) {
  const server = Object.assign(new AuthorizationServer(), options);
  const { origin } = await listen(t, (request, response) => server.handle(request, response), { tls: server.tls });
  return Object.assign(server, { origin });
}

// upstream.authority is the server that it trusts, and upstream.needs(body) a scope to demand.
export function protect(upstream, server) {
  upstream.authority = server;
  upstream.intercept = (request, response, body) => {
    const metadata = `resource_metadata="${upstream.origin}/metadata"`;
    const refuse = (status, more) =>
      response.writeHead(status, { 'www-authenticate': `Bearer ${more}, ${metadata}` }).end();
    if (request.url === '/metadata') {
      const servers = [upstream.authority.origin + upstream.authority.tenant];
      json(response, 200, { resource: upstream.url, authorization_servers: servers, ...upstream.metadata });
      return true;
    }
    const grant = upstream.authority.grantOf(request.headers);
    if (!grant) return refuse(401, 'scope="read"');
    const scope = upstream.needs?.(body);
    const lacksScope = scope && !grant.scope.split(' ').includes(scope);
    return lacksScope && refuse(403, `error="insufficient_scope", scope="${scope}"`);
  };
  return upstream;
}

export async function beginLogin(t, flags, options) {
  const child = launch(t, [resolve(process.env.PROXY), 'login', ...flags], options);
  const lines = new Inbox('what login prints');
  onLines(child.stdout, (line) => lines.push(line));
  child.log.closed.then(() => lines.close(`it ended:\n${child.log.tail()}`));
  return { child, address: new URL(await lines.next(/^http/)) };
}

export async function login(t, flags, options) {
  const { child, address } = await beginLogin(t, flags, options);
  await send({ url: (await send({ url: address.href })).headers.location });
  const status = await child.exit();
  const stderr = child.log.items.join('\n');
  assertSanitary(stderr);
  assert.equal(status, 0, stderr);
  return { stderr, address };
}
