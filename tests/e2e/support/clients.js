// Clients that hide nothing of the wire. `options` are {capabilities, headers, revision}.
//
//   modernClient(proxy, options)          2026-07-28, with its headers and _meta
//   await legacyClient(proxy, options)    initialize, then the session
//   await sseClient(t, proxy, options)    HTTP+SSE
//   await stdioClient(proxy, {era, ...})  a proxy started with {stdio: true}
//
// Each has:
//   call(name, args, extra)               args may be raw(); undefined leaves `arguments` out
//   request(method, params, extra)        extra: {id, meta, options (of the proxy), headers}
//   notify(method, params), respond(id, result), post(text or value, headers)
//   await listTools()                     the tools of all pages
//   hello, session                        the reply to initialize, and its session id
//   listen()                              legacy: the GET stream, as a pending reply
//   events                                SSE and stdio: an Inbox of all that the proxy sends
//
// call() and request() give a pending reply (see http.js) that also has `id`. Beside status,
// headers, text and events, the reply has message, result, error, envelope and outcome. `text`
// holds the exact bytes; over SSE and stdio it is the one message, and there is no status.
//
//   restClient(proxy, {headers})
//     call(name, args, {query, headers})  POST → a reply whose `envelope` is its body
//     get(name, query, {headers, ...})    GET; a name that starts with / is a path
import assert from 'node:assert/strict';
import { optional, pendingOf, send } from './http.js';
import { Inbox } from './inbox.js';
import { defer } from './scope.js';
import {
  CLIENT_INFO,
  decode,
  encode,
  isResponse,
  LEGACY,
  modernHeaders,
  modernMeta,
  onLines,
  parseOr,
  rpc,
} from './wire.js';

export const ACCEPT = 'application/json, text/event-stream';

// On a typed tool, the proxy's own failure has a sentence before its envelope.
export function envelopeOf(result) {
  const [first, second] = Array.isArray(result?.content) ? result.content : [];
  return parseOr(first?.text) ?? (result?.isError ? parseOr(second?.text) : undefined);
}

// The blocks of a result, less the note that ends a hit.
export const blocksOf = ({ content }) => content.filter(({ text }) => !/^\[Cached \d+s ago/.test(text));


export const outcomeOf = (result) => result?._meta?.['ergo-mcp-proxy/cache'];

function explain(reply) {
  const message = reply.json ?? reply.events.findLast(isResponse);
  const { result, error } = message ?? {};
  return {
    ...reply,
    message,
    result,
    error,
    envelope: envelopeOf(result),
    outcome: outcomeOf(result),
  };
}

// Subclasses supply post(body, headers), and exchange(body, headers, id) for a pending reply.
class Client {
  #lastId = 0;

  constructor({ era = 'legacy', capabilities = {}, headers, revision = LEGACY }) {
    Object.assign(this, { era, capabilities, revision, headers: { ...headers } });
  }

  // → {id, body, headers}, for a scenario or benchmark that sends the request by other means.
  compose(method, params, { id = ++this.#lastId, meta, options, headers } = {}) {
    const modern = this.era === 'modern';
    const _meta = {
      ...(modern && modernMeta(this.capabilities)),
      ...(options && { 'ergo-mcp-proxy/options': options }),
      ...meta,
    };
    const body = rpc({
      id,
      method,
      params: Object.keys(_meta).length > 0 ? { ...params, _meta } : params,
    });
    const mirrored = modern && modernHeaders(method, params);
    return { id, body, headers: { accept: ACCEPT, ...this.headers, ...mirrored, ...headers } };
  }

  request(method, params, extra) {
    const { id, body, headers } = this.compose(method, params, extra);
    return { ...this.exchange(body, headers, id).map(explain), id };
  }

  call(name, args, extra) {
    return this.request('tools/call', { name, arguments: args }, extra);
  }

  notify(method, params) {
    return this.post(rpc({ method, params }), this.era === 'modern' ? modernHeaders(method) : {});
  }

  respond(id, result) {
    return this.post(rpc({ id, result }));
  }

  async listTools(cursor) {
    const { result, text } = await this.request('tools/list', { cursor });
    assert.ok(result, text);
    return result.nextCursor
      ? [...result.tools, ...(await this.listTools(result.nextCursor))]
      : result.tools;
  }

  async initialize() {
    const { revision: protocolVersion, capabilities } = this;
    this.hello = await this.request('initialize', {
      protocolVersion,
      capabilities,
      clientInfo: CLIENT_INFO,
    });
    assert.ok(this.hello.result, this.hello.text);
    this.session = this.hello.headers?.['mcp-session-id'];
    if (this.session) this.headers['mcp-session-id'] = this.session;
    const agreed = this.hello.result.protocolVersion;
    if (agreed >= '2025-06-18') this.headers['mcp-protocol-version'] = agreed;
    await this.notify('notifications/initialized');
    return this;
  }
}

const endpointOf = (target, path) => ({
  url: new URL(path, target.url).href,
  socketPath: target.socketPath,
});

class HttpClient extends Client {
  constructor(target, options) {
    super(options);
    this.endpoint = endpointOf(target, '/mcp');
  }

  post(body, headers) {
    return send(this.endpoint, { body, headers: { accept: ACCEPT, ...this.headers, ...headers } });
  }

  exchange(body, headers) {
    return this.post(body, headers);
  }

  listen() {
    return send(this.endpoint, { headers: { accept: 'text/event-stream', ...this.headers } });
  }
}

// A client whose replies all come down one stream.
class StreamClient extends Client {
  constructor(events, post, options) {
    super(options);
    Object.assign(this, { events, post });
  }

  exchange(body, headers, id) {
    const { events } = this;
    const wanted = JSON.parse(encode(id));
    const sent = optional(Promise.resolve(this.post(body, headers)));
    const reply = events
      .expect((message) => isResponse(message) && message.id === wanted)
      .then((json) => ({ json, text: json.raw, events: events.items }));
    return pendingOf(optional(reply), () => `a response to ${body}, after:\n${events.tail()}`, {
      sent,
      events,
    });
  }
}

export const modernClient = (target, options) =>
  new HttpClient(target, { ...options, era: 'modern' });
export const legacyClient = (target, options = {}) => new HttpClient(target, options).initialize();

export async function sseClient(t, target, options = {}) {
  const stream = send(endpointOf(target, '/sse'), {
    headers: { accept: 'text/event-stream', ...options.headers },
  });
  defer(t, stream.abort);
  const endpoint = endpointOf(
    target,
    (await stream.events.next((m) => m.event === 'endpoint')).raw,
  );
  const post = (body, headers) =>
    send(endpoint, { body, headers: { ...options.headers, ...headers } });
  const client = new StreamClient(stream.events, post, { revision: '2024-11-05', ...options });
  return Object.assign(await client.initialize(), { stream, endpoint });
}

export async function stdioClient({ child }, options = {}) {
  const events = new Inbox('the standard output');
  onLines(child.stdout, (line) => events.push(decode(line)));
  child.stdout.on('close', () => events.close('the output closed'));
  const post = (body) =>
    new Promise((resolve) => {
      child.stdin.write(`${typeof body === 'string' ? body : encode(body)}\n`, resolve);
    });
  const client = new StreamClient(events, post, options);
  return client.era === 'modern' ? client : client.initialize();
}

export function restClient(target, { headers: fixed } = {}) {
  function request(name, query, { headers, ...rest }) {
    const search = query ? `?${new URLSearchParams(query)}` : '';
    const path = (name.startsWith('/') ? name : `/${encodeURIComponent(name)}`) + search;
    return send(target, { path, headers: { ...fixed, ...headers }, ...rest }).map((reply) => ({
      ...reply,
      envelope: reply.json,
    }));
  }
  return {
    call: (name, body, { query, ...rest } = {}) =>
      request(name, query, { method: 'POST', body, ...rest }),
    get: (name, query, rest) => request(name, query, { method: 'GET', ...rest }),
  };
}
