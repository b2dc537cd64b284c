// Scripted upstreams (see script.js) at a URL.
//
//   await httpUpstream(t, options)   Streamable HTTP; the legacy era has sessions
//   await sseUpstream(t, options)    HTTP+SSE
//
// Further options:
//   replies     'json' (the default; a stream once a notification precedes the result) or 'sse'
//   tls         a certificate from makeCertificate()
//   intercept   (request, response, body) → true if it has dealt with the request: redirects,
//               refusals, broken replies
//
//   upstream.url, .origin, .args
//   upstream.requests                an Inbox of every HTTP request: {method, url, headers, body}
//   upstream.sessions                the live session ids; clear() forgets them
//   await upstream.listeners.next()  a GET stream has opened, so that notify() will be heard
//   await upstream.stop(), .start()  refuse connections, and come back on the same port
//
// A request's `channel` has the Node `response`, and `closed`, which settles when that ends.
import { randomUUID } from 'node:crypto';
import { text } from 'node:stream/consumers';
import { Inbox } from './inbox.js';
import { listen } from './scope.js';
import { Script } from './script.js';
import { decode, modernHeaders, rpc } from './wire.js';

export function respond(response, status, body, type = 'application/json') {
  response.writeHead(status, { 'content-type': type }).end(body);
}

// Serves `upstream` with route(request, response, body), and gives it the members listed above.
export async function serveUpstream(t, upstream, path, route) {
  const requests = new Inbox('the HTTP requests to the upstream');
  async function handle(request, response) {
    const body = await text(request).catch(() => undefined);
    if (body === undefined) return;
    const { method, url, headers } = request;
    requests.push({ method, url, headers, body });
    if (!(await upstream.intercept?.(request, response, body))) route(request, response, body);
  }
  let server;
  const start = async () => {
    server = await listen(t, handle, { tls: upstream.tls, port: server?.port });
  };
  await start();
  const url = server.origin + path;
  const stop = () => server.close();
  return Object.assign(upstream, {
    origin: server.origin,
    url,
    args: ['--url', url],
    requests,
    start,
    stop,
  });
}

// Events end their lines with CRLF, as the Python SDK's do.
function channelOn(response, replies) {
  const write = (bytes) => {
    if (!response.headersSent) response.writeHead(200, { 'content-type': 'text/event-stream' });
    if (!response.writableEnded) response.write(bytes);
  };
  const send = (message) => write(`event: message\r\ndata: ${message}\r\n\r\n`);
  const finish = (message, status = 200) => {
    if (!response.headersSent && (replies !== 'sse' || status !== 200)) {
      respond(response, status, message);
    } else {
      send(message);
      response.end();
    }
  };
  const closed = new Promise((resolve) => response.on('close', resolve));
  return { response, closed, write, send, finish };
}

function openStream(upstream, response, opening) {
  const channel = channelOn(response);
  channel.write(opening);
  upstream.streams.add(channel);
  channel.closed.then(() => upstream.streams.delete(channel));
  upstream.listeners.push(channel);
  return channel;
}

function refusal(upstream, { method, headers }, message) {
  if (upstream.era === 'modern') {
    if (method !== 'POST') return [405, -32600, 'Method not allowed'];
    if (message.method === 'initialize' || message.id === undefined) return undefined;
    const wanted = Object.entries(modernHeaders(message.method, message.params));
    const wrong = wanted.find(([name, value]) => headers[name] !== value);
    return wrong && [400, -32020, `Header mismatch: ${wrong[0]}`];
  }
  if (message.method === 'initialize') return undefined;
  const session = headers['mcp-session-id'];
  if (!session) return [400, -32600, 'Bad Request: Missing session ID'];
  return upstream.sessions.has(session) ? undefined : [404, -32600, 'Session not found'];
}

function routeStreamable(upstream, request, response, body) {
  const { method, headers } = request;
  const message = decode(body);
  const accepts = (type) => headers.accept?.includes(type);
  if (!/^\/mcp\/?(\?|$)/.test(request.url))
    return respond(response, 404, 'Not Found', 'text/plain');
  if (method === 'POST' && !(accepts('application/json') && accepts('text/event-stream'))) {
    return respond(response, 406, 'Not Acceptable', 'text/plain');
  }
  const [status, code, why] = refusal(upstream, request, message) ?? [];
  if (status) {
    return respond(
      response,
      status,
      rpc({ id: message.id ?? null, error: { code, message: why } }),
    );
  }
  if (method === 'GET') return openStream(upstream, response, ': open\r\n\r\n');
  if (method === 'DELETE') {
    upstream.sessions.delete(headers['mcp-session-id']);
    return response.end();
  }
  if (message.method === 'initialize' && upstream.era === 'legacy') {
    const session = randomUUID();
    upstream.sessions.add(session);
    response.setHeader('mcp-session-id', session);
  }
  if (message.id === undefined || message.method === undefined) response.writeHead(202).end();
  return upstream.receive(body, channelOn(response, upstream.replies), headers);
}

function routeSse(upstream, request, response, body) {
  const { pathname, searchParams } = new URL(request.url, upstream.origin);
  if (pathname === '/sse' && request.method === 'GET') {
    const session = randomUUID();
    const opening = `event: endpoint\r\ndata: /messages/?session_id=${session}\r\n\r\n`;
    const channel = openStream(upstream, response, opening);
    upstream.sessions.set(session, { ...channel, finish: channel.send });
    return channel.closed.then(() => upstream.sessions.delete(session));
  }
  if (pathname === '/sse') return respond(response, 405, 'Method Not Allowed', 'text/plain');
  const channel = upstream.sessions.get(searchParams.get('session_id'));
  if (!channel) return respond(response, 404, 'Could not find session', 'text/plain');
  respond(response, 202, 'Accepted', 'text/plain');
  return upstream.receive(body, channel, request.headers);
}

function serveScript(t, options, path, route) {
  const upstream = new Script({ listeners: new Inbox('the GET streams'), ...options });
  return serveUpstream(t, upstream, path, (...exchange) => route(upstream, ...exchange));
}

export const httpUpstream = (t, options) =>
  serveScript(t, { sessions: new Set(), ...options }, '/mcp', routeStreamable);

export const sseUpstream = (t, options) =>
  serveScript(t, { sessions: new Map(), revision: '2024-11-05', ...options }, '/sse', routeSse);
