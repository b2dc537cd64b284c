// The soak's clients, some of which behave badly. Each visit is one client's whole stay.
import assert from 'node:assert/strict';
import { setTimeout as delay } from 'node:timers/promises';
import {
  legacyClient,
  modernClient,
  rawSocket,
  restClient,
  scoped,
  sseClient,
} from '../e2e/support/index.js';
import { callOverMcp, checkText, count, newCall } from './checks.js';
import { below, pick } from './tools.js';

// The sections that visit() needs when it is to use named clients.
export const NAMED_CLIENTS = `
[client ops]
api_key = key-of-ops
admin = on
[client chat]
api_key = key-of-chat
model_type = gpt-4o
rate = 100000/s
upstream_rate = 100000/s
[client guest]
api_key = key-of-guest
allow = cached
rate = 2/s
`;

export const as = (name) => ({ headers: { authorization: `Bearer key-of-${name}` } });

const REQUEST_TIMEOUT_MS = 30_000; // the default

const severalOver = (client) => Promise.all([1, 2, 3].map(() => callOverMcp(client)));

const connect = (t, proxy) => rawSocket(t, proxy, { tls: proxy.url.startsWith('https:') });

function restRequest([name, args], { headers }) {
  const body = JSON.stringify(args);
  const fields = Object.entries({ host: 'localhost', 'content-length': body.length, ...headers });
  return [`POST /${name} HTTP/1.1`, ...fields.map((field) => field.join(': ')), '', body].join('\r\n');
}

const MANNERS = {
  modern: (t, proxy, who) => severalOver(modernClient(proxy, who)),
  legacy: async (t, proxy, who) => severalOver(await legacyClient(proxy, who)),
  sse: async (t, proxy, who) => severalOver(await sseClient(t, proxy, who)),
  async rest(t, proxy, who) {
    const call = newCall();
    checkText((await restClient(proxy, who).call(...call)).envelope, ...call);
  },
  async trickle(t, proxy, who) {
    const [socket, call] = [await connect(t, proxy), newCall()];
    const start = Date.now();
    for (const byte of restRequest(call, who)) await socket.write(byte);
    const { status, json } = await socket.replies.next();
    // Each byte waits for a turn of this process's loop, which on a busy machine can be too long.
    if (status === 408 && Date.now() - start >= REQUEST_TIMEOUT_MS) count('requests sent too slowly');
    else checkText(json, ...call);
  },
  async stall(t, proxy, who) {
    const [socket, calls] = [await connect(t, proxy), Array.from({ length: 5 }, newCall)];
    socket.pause();
    await socket.write(calls.map((call) => restRequest(call, who)).join(''));
    await delay(200);
    if (below(2)) return;
    socket.resume();
    for (const call of calls) checkText((await socket.replies.next()).json, ...call);
  },
  async leave(t, proxy, who) {
    const client = await pick([modernClient, legacyClient])(proxy, who);
    const stream = client.session
      ? client.listen()
      : client.request('subscriptions/listen', { notifications: {} });
    const call = client.call(...newCall());
    await delay(below(20));
    if (below(2)) await client.notify('notifications/cancelled', { requestId: call.id });
    call.abort();
    stream.abort();
  },
  async breakOff(t, proxy, who) {
    const text = restRequest(newCall(), who);
    await (await connect(t, proxy)).write(text.slice(0, below(text.length)));
  },
};

// Whatever other clients have cached, the guest gets one tool at its rate, and a stranger nothing.
async function visitAsGuest(proxy) {
  const [name, args] = newCall();
  assert.equal((await restClient(proxy, as('stranger')).call(name, args)).status, 401);
  const { status, envelope } = await restClient(proxy, as('guest')).call(name, args);
  if (status === 429) count('refusals by rate');
  else if (name === 'cached') checkText(envelope, name, args);
  else assert.equal(status, 404);
}

export async function visit(proxy, { named }) {
  const who = named ? as(pick(['ops', 'chat'])) : {};
  if (named && below(8) === 0) await visitAsGuest(proxy);
  await scoped((t) => pick(Object.values(MANNERS))(t, proxy, who));
  count('visits');
}
