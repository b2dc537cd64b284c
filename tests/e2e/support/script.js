// An MCP server that the test plays. stdioUpstream(), httpUpstream() and sseUpstream() each serve
// one over their transport, and take these options, which stay writable on the result:
//
//   era           'legacy' (initialize; the default) or 'modern' (2026-07-28 only)
//   tools         {name: answer}. An answer is the text of the result, a whole result (an object
//                 or raw()), HOLD, or a function of the request that gives one of these
//   definitions   {name: further members of its entry in tools/list}
//   readOnly      true to list every tool with readOnlyHint, so that a catch-all ttl caches it
//   methods       {method: answer}, to add or override; there an answer is a whole result
//   pageSize, capabilities, instructions, revision (what initialize answers)
//
//   upstream.calls(name)             the tool calls so far, of one tool or all
//   await upstream.held(name)        the next request left on HOLD, by tool or method, or any
//   await upstream.next(method)      the next message of that method, held or not
//   upstream.received                an Inbox of every message
//   upstream.notify(method, params)  a notification that belongs to no request
//
// A request has id, method, params, raw (its exact text), name and args (of a tool call), headers
// (over HTTP), and:
//
//   answer(answer), fail(code, message, {data, status})
//   notify(method, params), progress(progress, total)
//   await ask(method, params)        a request to the client → its response
//   write(bytes)                     bytes as they are, on the pipe or stream that would answer
//   channel                          the transport's end: the child, or {response, closed}
import { Inbox } from './inbox.js';
import { decode, isResponse, LEGACY, META, MODERN, rpc } from './wire.js';

export const HOLD = Symbol('hold');

export const textResult = (text, more) => ({ content: [{ type: 'text', text }], ...more });

const SERVER_INFO = { name: 'scripted', version: '1.0.0' };
const UNCACHED = { ttlMs: 0, cacheScope: 'private' };

// A channel has send(text), finish(text, status) for the response, and write(bytes).
class Request {
  #script;

  constructor(script, message, channel, headers) {
    Object.assign(this, message, { raw: message.raw, channel, headers });
    this.#script = script;
    if (this.method === 'tools/call') {
      this.name = this.params?.name;
      this.args = this.params?.arguments ?? {};
    }
  }

  answer(answer) {
    let result = typeof answer === 'string' ? textResult(answer) : answer;
    if (this.#script.era === 'modern' && result.constructor === Object) {
      result = { resultType: 'complete', ...result };
    }
    this.channel.finish(rpc({ id: this.id, result }));
  }

  fail(code, message, { data, status } = {}) {
    this.channel.finish(rpc({ id: this.id, error: { code, message, data } }), status);
  }

  notify(method, params) {
    this.channel.send(rpc({ method, params }));
  }

  progress(progress, total) {
    const { progressToken } = this.params._meta;
    this.notify('notifications/progress', { progressToken, progress, total });
  }

  ask(method, params) {
    const id = `ask-${++this.#script.asked}`;
    this.channel.send(rpc({ id, method, params }));
    return this.#script.received.next((m) => isResponse(m) && m.id === id, `a response to ${id}`);
  }

  write(bytes) {
    this.channel.write(bytes);
  }
}

// A handler that has answered by itself gives nothing.
export async function play(answer, request, holds) {
  const value = typeof answer === 'function' ? await answer(request) : answer;
  if (value === HOLD) holds.push(request);
  else if (value !== undefined) request.answer(value);
}

// What every scripted upstream keeps: its options, and a record of the requests.
export class Stage {
  tools = {};
  definitions = {};
  received = new Inbox('the messages to the upstream');
  holds = new Inbox('the held requests');

  calls(name) {
    return this.received.items.filter((m) => m.name && (name === undefined || m.name === name));
  }

  held(name) {
    return this.holds.next((m) => [undefined, m.name, m.method].includes(name), name ?? 'any');
  }

  next(method) {
    return this.received.next((m) => m.method === method, method);
  }
}

export class Script extends Stage {
  era = 'legacy';
  methods = {};
  pageSize = Infinity;
  capabilities = { tools: { listChanged: true } };
  revision = LEGACY;
  asked = 0;
  // Where the initialize era sends notifications of its own: children and GET streams.
  streams = new Set();
  #subscriptions = [];

  constructor(options) {
    super();
    Object.assign(this, options);
  }

  notify(method, params) {
    if (this.era === 'legacy') {
      for (const stream of this.streams) stream.send(rpc({ method, params }));
    }
    for (const request of this.#subscriptions) {
      request.notify(method, { ...params, _meta: { [`${META}subscriptionId`]: request.id } });
    }
  }

  receive(text, channel, headers) {
    const request = new Request(this, decode(text), channel, headers);
    this.received.push(request);
    if (request.id !== undefined && request.method !== undefined) {
      play(this.methods[request.method] ?? this.#standard(request), request, this.holds);
    }
  }

  #standard(request) {
    const own = this.era === 'modern' ? this.#modern : this.#legacy;
    return own[request.method] ?? this.#common[request.method] ?? own.unknown;
  }

  #common = {
    'tools/list': ({ params }) => {
      const names = Object.keys(this.tools);
      const start = Number(params?.cursor ?? 0);
      const end = start + this.pageSize;
      const tools = names
        .slice(start, end)
        .map((name) => ({
          name,
          inputSchema: { type: 'object' },
          ...(this.readOnly && { annotations: { readOnlyHint: true } }),
          ...this.definitions[name],
        }));
      const nextCursor = end < names.length ? String(end) : undefined;
      return { tools, nextCursor, ...(this.era === 'modern' && UNCACHED) };
    },
    'tools/call': (request) => {
      if (Object.hasOwn(this.tools, request.name))
        play(this.tools[request.name], request, this.holds);
      else request.fail(-32602, `Unknown tool: ${request.name}`);
    },
  };

  #legacy = {
    initialize: () => ({
      protocolVersion: this.revision,
      capabilities: this.capabilities,
      serverInfo: SERVER_INFO,
      instructions: this.instructions,
    }),
    ping: {},
    unknown: (request) => request.fail(-32601, 'Method not found'),
  };

  #modern = {
    'server/discover': () => ({
      supportedVersions: [MODERN],
      capabilities: this.capabilities,
      instructions: this.instructions,
      _meta: { [`${META}serverInfo`]: SERVER_INFO },
      ...UNCACHED,
    }),
    'subscriptions/listen': (request) => {
      this.#subscriptions.push(request);
      request.notify('notifications/subscriptions/acknowledged', {
        notifications: request.params.notifications,
        _meta: { [`${META}subscriptionId`]: request.id },
      });
    },
    initialize: (request) =>
      request.fail(-32022, 'Unsupported protocol version', {
        data: { supported: [MODERN], requested: request.params.protocolVersion },
        status: 400,
      }),
    unknown: (request) => request.fail(-32601, 'Method not found', { status: 404 }),
  };
}
