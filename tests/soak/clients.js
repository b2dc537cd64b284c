// The soak's tools, and the clients that call them. An answer follows from its arguments alone, so
// every reply can be checked against its request.
import assert from 'node:assert/strict';
import { setTimeout as delay } from 'node:timers/promises';
import {
  HOLD,
  legacyClient,
  modernClient,
  rawSocket,
  restClient,
  scoped,
  seeded,
  sseClient,
} from '../e2e/support/index.js';

const below = seeded(9);
const pick = (items) => items[below(items.length)];

const SIZES = [10, 10, 10, 300, 300, 3000, 3000, 20_000, 200_000];
const textOf = ({ n }) => `word${n} `.repeat(SIZES[n % SIZES.length] / 8).trim();

async function tool(request) {
  const { name, args, params } = request;
  if (params._meta?.progressToken !== undefined) request.progress(args.n);
  await delay(pick([0, 0, 5, 40]));
  const fate = below(100);
  if (fate === 0) return HOLD;
  if (fate === 1) return `Error: ${name} ${args.n} failed`;
  return args.n % 2
    ? JSON.stringify({ name, text: textOf(args) })
    : `Name: ${name}\nText: ${textOf(args)}`;
}

export const TOOLS = { cached: tool, watched: tool, cut: tool, plain: tool, write: tool };

export const tally = {};
const count = (what) => (tally[what] = (tally[what] ?? 0) + 1);

const newCall = () => [pick(Object.keys(TOOLS)), { n: below(pick([10, 3000])) }];

function check(envelope, name, args) {
  const { success, data, error, meta } = envelope;
  assert.equal(meta.endpoint, name);
  count(success ? 'right answers' : `failures of code ${error.code}`);
  if (success) {
    assert.equal(data.name, name);
    assert.ok(meta.is_truncated ? textOf(args).startsWith(data.text) : textOf(args) === data.text);
  } else if (error.message.startsWith('Error: ')) {
    assert.equal(error.message, `Error: ${name} ${args.n} failed`);
  } else {
    assert.match(`${error.code} ${error.message}`, /^50[234] .*upstream/);
  }
}

async function checkNextRun(client, { data, meta }, args) {
  const cursor = meta.omitted?.[0].cursor;
  if (!cursor) return;
  const run = (await client.call('proxy_read_more', { cursor })).envelope;
  if (run.success) assert.ok(textOf(args).startsWith(data.text + run.data));
  else assert.equal(run.error.code, 410);
  count('runs');
}

async function callOverMcp(client) {
  const [name, args] = newCall();
  const progressToken = pick([undefined, `token ${args.n}`]);
  const options = pick([undefined, undefined, { refresh: true }, { max_tokens: 900 }]);
  const call = client.call(name, args, { meta: { progressToken }, options });
  const { message, envelope, events, text } = await call;
  assert.ok(envelope, text);
  assert.equal(message.id, call.id);
  check(envelope, name, args);
  for (const { params } of events.filter(({ method }) => method === 'notifications/progress')) {
    assert.equal(params.progressToken, `token ${params.progress}`);
  }
  await checkNextRun(client, envelope, args);
}

const severalOver = (client) => Promise.all([1, 2, 3].map(() => callOverMcp(client)));

function restRequest([name, args]) {
  const body = JSON.stringify(args);
  return `POST /${name} HTTP/1.1\r\nHost: localhost\r\nContent-Length: ${body.length}\r\n\r\n${body}`;
}

const MANNERS = {
  modern: (t, proxy) => severalOver(modernClient(proxy)),
  legacy: async (t, proxy) => severalOver(await legacyClient(proxy)),
  sse: async (t, proxy) => severalOver(await sseClient(t, proxy)),
  async rest(t, proxy) {
    const call = newCall();
    check((await restClient(proxy).call(...call)).envelope, ...call);
  },
  async trickle(t, proxy) {
    const [socket, call] = [await rawSocket(t, proxy), newCall()];
    for (const byte of restRequest(call)) await socket.write(byte);
    check((await socket.replies.next()).json, ...call);
  },
  async stall(t, proxy) {
    const [socket, calls] = [await rawSocket(t, proxy), Array.from({ length: 5 }, newCall)];
    socket.pause();
    await socket.write(calls.map(restRequest).join(''));
    await delay(200);
    if (below(2)) return;
    socket.resume();
    for (const call of calls) check((await socket.replies.next()).json, ...call);
  },
  async leave(t, proxy) {
    const client = await pick([modernClient, legacyClient])(proxy);
    const stream = client.session
      ? client.listen()
      : client.request('subscriptions/listen', { notifications: {} });
    const call = client.call(...newCall());
    await delay(below(20));
    if (below(2)) await client.notify('notifications/cancelled', { requestId: call.id });
    call.abort();
    stream.abort();
  },
  async breakOff(t, proxy) {
    const text = restRequest(newCall());
    await (await rawSocket(t, proxy)).write(text.slice(0, below(text.length)));
  },
};

export async function visit(proxy) {
  await scoped((t) => pick(Object.values(MANNERS))(t, proxy));
  count('visits');
}
