// Seeded histories on two proxies: readers, writers and sessions with state, amid cancels, kills
// and reloads. No reply may hold another session's state, or a value older than a write that was
// answered before the read began. $SEED and $STEPS choose another history, or a longer one.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { fleetConfig, joinFleet } from './support/fleet.js';
import { HOLD, httpUpstream, legacyClient, restClient, seeded, startProxy, tempDir } from './support/index.js';
import { startRedis } from './support/redis.js';

const SEED = Number(process.env.SEED ?? 1);
const STEPS = Number(process.env.STEPS ?? 240);

// Each counter has a tool that reads it and one that raises it. A write that is abandoned keeps its
// counter out of the cache for longer than this test runs, so there are several.
const COUNTERS = ['a', 'b', 'c', 'd', 'e', 'f'];
const CONFIG = `[endpoint get_* whoami]\nttl = 1h\n[endpoint login]\nwrites = on
${COUNTERS.map((name) => `[endpoint raise_${name}]\ninvalidates = get_${name}`).join('\n')}\n`;

// `isPersonal` has the counters' answers name the session's user too.
async function server(t, isPersonal) {
  const values = Object.fromEntries(COUNTERS.map((name) => [name, 0]));
  const users = new Map();
  const sessionOf = ({ headers }) => headers['mcp-session-id'];
  const tell = (request, more) => JSON.stringify({ user: users.get(sessionOf(request)) ?? 'nobody', ...more });
  const tools = {
    whoami: (request) => tell(request),
    login: (request) => (users.set(sessionOf(request), request.args.user), tell(request)),
  };
  for (const name of COUNTERS) {
    tools[`get_${name}`] = (request) => (isPersonal ? tell(request, { value: values[name] }) : `{"value": ${values[name]}}`);
    tools[`raise_${name}`] = ({ args }) => (args.late ? HOLD : JSON.stringify({ value: ++values[name] }));
  }
  return { values, upstream: await httpUpstream(t, { tools }) };
}

async function play(t, { values, upstream }, proxies, config) {
  const below = seeded(SEED);
  const pick = (items) => items[below(items.length)];
  const floors = { ...values }; // what no read that begins now may be below
  const abandoned = [];
  const counts = { hits: 0, cancels: 0, kills: 0, reloads: 0 };
  let logins = 0;
  let step;

  // Two sessions on each proxy, and a caller without one.
  const connect = async (proxy) => [
    { proxy, client: await legacyClient(proxy), user: 'nobody' },
    { proxy, client: await legacyClient(proxy), user: 'nobody' },
    { proxy, client: restClient(proxy), user: 'nobody' },
  ];
  let callers = (await Promise.all(proxies.map(connect))).flat();

  async function read(caller, name) {
    const floor = floors[name] ?? 0;
    const { envelope, headers } = await caller.client.call(name ? `get_${name}` : 'whoami');
    const told = `step ${step}: ${headers['cache-status']} ${JSON.stringify(envelope)}`;
    assert.ok(envelope.success, told);
    if ('user' in envelope.data) assert.equal(envelope.data.user, caller.user, told);
    assert.ok((envelope.data.value ?? 0) >= floor, `below ${floor} at ${told}`);
    counts.hits += /; hit/.test(headers['cache-status']);
  }

  async function raise(caller, name) {
    const { value } = (await caller.client.call(`raise_${name}`)).envelope.data;
    floors[name] = Math.max(floors[name], value);
  }

  // Every caller reads while the server sits on the write, and the server applies it steps later.
  async function abandon(caller, name, end) {
    const writing = caller.client.call(`raise_${name}`, { late: true });
    writing.catch(() => {});
    await upstream.held(`raise_${name}`);
    await end(writing);
    await Promise.all(callers.map((each) => read(each, name)));
    abandoned.push(name);
  }

  async function kill(proxy) {
    await proxy.crash();
    await proxy.start();
    callers = [...callers.filter((caller) => caller.proxy !== proxy), ...(await connect(proxy))];
  }

  for (step = 1; step <= STEPS; step++) {
    const [caller, name, roll] = [pick(callers), pick(COUNTERS), below(100)];
    const reads = (which) => Array.from({ length: 4 }, () => read(pick(callers), which));
    if (step % 100 === 0) {
      counts.kills++;
      await abandon(caller, name, () => kill(caller.proxy));
    } else if (step % 100 === 70) {
      counts.cancels++;
      const stateless = callers.findLast(({ proxy }) => proxy === caller.proxy);
      await abandon(stateless, name, (writing) => writing.abort());
    } else if (step % 20 === 10 && abandoned.length > 0) {
      const late = abandoned.shift();
      floors[late] = ++values[late];
      await Promise.all(callers.map((each) => read(each, late)));
    } else if (roll < 4) {
      const changed = `${config}[endpoint unused]\nttl = ${++counts.reloads}s\n`;
      await Promise.all([...reads(name), caller.proxy.reload(changed)]);
    } else if (roll < 10 && caller.client.session) {
      caller.user = `user-${++logins}`;
      await caller.client.call('login', { user: caller.user });
      await Promise.all(callers.map((each) => read(each, undefined)));
    } else if (roll < 30) {
      await Promise.all([...reads(name), raise(caller, name), raise(pick(callers), name), ...reads(name)]);
      await Promise.all(reads(name));
    } else {
      await Promise.all(reads(roll < 40 ? undefined : name));
    }
  }
  t.diagnostic(JSON.stringify({ seed: SEED, logins, ...counts }));
  assert.ok(counts.hits > STEPS / 2, 'a history without hits shows nothing');
}

test('on one store', async (t) => {
  const origin = await server(t, true);
  const options = { upstream: origin.upstream, config: CONFIG, cacheDir: tempDir(t) };
  await play(t, origin, [await startProxy(t, options), await startProxy(t, options)], CONFIG);
});

// A fleet's namespace says that the server keeps no state, so a tool that does must say so.
test('in a fleet', async (t) => {
  const [{ upstream, values }, { url }] = [await server(t, false), await startRedis(t)];
  const config = `${CONFIG}[endpoint whoami]\nscope = session\n`;
  const join = () => joinFleet(t, url, { upstream, config });
  await play(t, { upstream, values }, [await join(), await join()], fleetConfig(url, config));
});
