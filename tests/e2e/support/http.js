// Plain HTTP to a target, which is anything with `url`, and `socketPath` for a unix socket.
//
//   const pending = send(target, {method, path, headers, body})
//     One request on a connection of its own. `body` is text, bytes, or a value to encode();
//     a header whose value is undefined is left out.
//     await pending          → {status, headers, text, json, events}, when the reply has ended
//     await pending.sent     the request has been written
//     await pending.head     → {status, headers}, as soon as they come
//     pending.events         an Inbox of the messages of an event stream, as they come; each has
//                            `raw`, and `event` unless its type is "message"
//     pending.abort()        hang up
//
//   const socket = await rawSocket(t, target, {tls})     for what no HTTP library would send
//     socket.write(bytes), .end(), .destroy(), .pause(), .resume()
//     await socket.replies.next()   → {status, headers, text, json}, framed by Content-Length
//     await socket.closed()         → all that was received, once the peer has closed
import { once } from 'node:events';
import { request as httpRequest } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { connect } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { Inbox, within } from './inbox.js';
import { defer } from './scope.js';
import { decode, encode, onLines, parseOr } from './wire.js';

// The certificates that send() accepts from an https target.
export const TRUSTED = [];

// A promise that a scenario may well ignore, as when it hangs up on purpose.
export function optional(promise) {
  promise.catch(() => {});
  return promise;
}

function readEvents(response, events) {
  let fields = { data: [] };
  onLines(response, (line) => {
    const [, name, value] = /^([^:\r]*):? ?([^\r]*)/.exec(line);
    if (name === 'data') fields.data.push(value);
    if (name === 'event' && value !== 'message') fields.event = value;
    if (line !== '' && line !== '\r') return;
    const { data, ...type } = fields;
    if (data.join('') !== '') events.push(Object.assign(decode(data.join('\n')), type));
    fields = { data: [] };
  });
}

async function readReply(response, events) {
  const { statusCode: status, headers } = response;
  let text = '';
  response.setEncoding('utf8').on('data', (chunk) => (text += chunk));
  if (headers['content-type']?.startsWith('text/event-stream')) readEvents(response, events);
  await once(response, 'end');
  return { status, headers, text, json: parseOr(text), events: events.items };
}

export function send({ url, socketPath }, { path = '', body, headers, method } = {}) {
  const bytes =
    body === undefined || typeof body === 'string' || Buffer.isBuffer(body) ? body : encode(body);
  const fields = Object.entries({
    connection: 'keep-alive',
    ...(bytes !== undefined && {
      'content-type': 'application/json',
      'content-length': Buffer.byteLength(bytes),
    }),
    ...headers,
  }).filter(([, value]) => value !== undefined);
  const request = (url.startsWith('https:') ? httpsRequest : httpRequest)(url + path, {
    ca: TRUSTED,
    method: method ?? (bytes === undefined ? 'GET' : 'POST'),
    headers: Object.fromEntries(fields),
    agent: false,
    socketPath,
  });
  request.on('error', () => {}); // A refusal may come, and close, while the body is being sent.

  const what = `the reply to ${request.method} ${path}`;
  const events = new Inbox(what);
  const sent = optional(once(request, 'finish'));
  const response = once(request, 'response').then(([incoming]) => incoming);
  const head = optional(
    response.then(({ statusCode, headers }) => ({ status: statusCode, headers })),
  );
  const reply = optional(
    response
      .then((incoming) => readReply(incoming, events))
      .finally(() => {
        events.close('the stream ended');
        request.destroy();
      }),
  );
  request.end(bytes);
  return pendingOf(reply, what, { sent, head, events, abort: () => request.destroy() });
}

// The deadline starts only when someone waits, so a stream may stay open for a whole scenario.
export function pendingOf(promise, what, members) {
  const wait = () => within(promise, what);
  return {
    ...members,
    then: (...handlers) => wait().then(...handlers),
    catch: (handler) => wait().catch(handler),
    map: (change) => pendingOf(optional(promise.then(change)), what, members),
  };
}

// Takes the first whole reply off `bytes` → [reply, rest], or nothing.
export function splitReply(bytes) {
  const headEnd = bytes.indexOf('\r\n\r\n');
  if (headEnd < 0) return undefined;
  const [statusLine, ...lines] = bytes.toString('latin1', 0, headEnd).split('\r\n');
  const headers = Object.fromEntries(
    lines.map((line) => {
      const [, name, value] = /^([^:]*):?\s*(.*)/.exec(line);
      return [name.toLowerCase(), value];
    }),
  );
  const end = headEnd + 4 + Number(headers['content-length'] ?? 0);
  if (end > bytes.length) return undefined;
  const text = bytes.toString('utf8', headEnd + 4, end);
  const status = Number(statusLine.split(' ')[1]);
  return [{ status, headers, text, json: parseOr(text) }, bytes.subarray(end)];
}

export async function rawSocket(t, { url, socketPath }, { tls } = {}) {
  const { hostname, port } = new URL(url);
  const socket = (tls ? connectTls : connect)(
    socketPath ?? { host: hostname.replace(/^\[|\]$/g, ''), port, noDelay: true, ca: TRUSTED },
  );
  defer(t, () => socket.destroy());
  await once(socket, tls ? 'secureConnect' : 'connect');

  const replies = new Inbox('the replies on a raw socket');
  const chunks = [];
  let unread = Buffer.alloc(0);
  socket.on('data', (chunk) => {
    chunks.push(chunk);
    unread = Buffer.concat([unread, chunk]);
    for (let split; (split = splitReply(unread)); unread = split[1]) replies.push(split[0]);
  });
  socket.on('error', () => {}); // A reset is one way of closing.
  socket.on('close', () => replies.close('the connection closed'));
  return {
    replies,
    write: (bytes) => new Promise((resolve) => socket.write(bytes, resolve)),
    end: () => socket.end(),
    destroy: () => socket.destroy(),
    pause: () => socket.pause(),
    resume: () => socket.resume(),
    closed: () =>
      within(replies.closed, 'the peer to close').then(() => Buffer.concat(chunks).toString()),
  };
}
