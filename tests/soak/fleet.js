// The soak of a fleet: `node fleet.js SECONDS`, as scripts/soak runs it. Three proxies and their
// shared store are killed and paused in turn, with calm stretches between.
//
// Every answer must be the upstream's own for that request, and every call to a proxy that stayed
// up must succeed. In a calm stretch, a read must also show each write that was answered before it.
import assert from 'node:assert/strict';
import { setTimeout as delay } from 'node:timers/promises';
import { outcomeIn, startFleet } from '../e2e/support/fleet.js';
import { eventually, restClient, scoped, seeded } from '../e2e/support/index.js';

const seconds = Number(process.argv[2]);
const [CLIENTS, KEYS] = [9, 12];
const below = seeded(20);

const CONFIG = `[endpoint read]\nttl = 1h\nmax_tokens = 600\n[endpoint save]\ninvalidates = read`;
const rowsOf = (key, version) => Array.from({ length: key % 3 ? 3 : 400 }, (_, n) => `${key} ${version} ${n}`);

const versions = { begun: 0, answered: 0 };
const tally = { miss: 0, hit: 0, shared: 0, writes: 0, pages: 0, 'reads checked for freshness': 0, faults: 0 };
let calm = null; // a new object for each calm stretch, and null during a fault

const tools = {
  async read({ args }) {
    const rows = rowsOf(args.key, versions.begun);
    await delay(below(20));
    return JSON.stringify(rows);
  },
  save: () => String(++versions.begun),
};

// Undefined if the proxy was killed meanwhile.
async function call(proxy, name, args) {
  const { life } = proxy;
  if (!life) return delay(10);
  try {
    return await restClient(proxy).call(name, args);
  } catch (error) {
    if (proxy.life === life) throw error;
    return undefined;
  }
}

async function write(proxy) {
  const reply = await call(proxy, 'save', {});
  if (!reply) return;
  assert.equal(reply.status, 200, reply.text);
  versions.answered = Math.max(versions.answered, reply.envelope.data);
  tally.writes++;
}

async function read(proxy, other) {
  const [key, least, stretch] = [below(KEYS), versions.answered, calm];
  const reply = await call(proxy, 'read', { key });
  if (!reply) return;
  assert.equal(reply.status, 200, reply.text);
  const { data, meta } = reply.envelope;
  const version = Number(data[0].split(' ')[1]);
  const rows = rowsOf(key, version);
  assert.deepEqual(data, rows.slice(0, data.length));
  assert.ok(version <= versions.begun);
  tally[outcomeIn(reply)]++;
  if (stretch && stretch === calm) {
    assert.ok(version >= least, `a read gave version ${version} after write ${least} was answered`);
    tally['reads checked for freshness']++;
  }
  if (!meta.is_truncated) return;

  const page = await call(other, 'proxy_read_more', { cursor: meta.omitted[0].cursor });
  // An answer that was fetched during a fault may be on its own proxy only.
  if (!page || (page.status === 410 && !(stretch && stretch === calm && version > stretch.version))) return;
  assert.equal(page.status, 200, page.text);
  assert.deepEqual(page.envelope.data, rows.slice(data.length, data.length + page.envelope.data.length));
  tally.pages++;
}

async function pauseFor(pid, ms) {
  process.kill(pid, 'SIGSTOP');
  await delay(ms);
  process.kill(pid, 'SIGCONT');
}

const FAULTS = [
  ({ proxy }) => pauseFor(proxy.pid, 500 + below(3500)),
  ({ redis }) => pauseFor(redis.pid, 300 + below(2000)),
  async ({ proxy }) => {
    proxy.life = null;
    await proxy.crash();
    await proxy.start();
    proxy.life = {};
  },
  async ({ redis }) => {
    await redis.kill();
    await delay(below(1500));
    await redis.start();
  },
  ({ redis }) => redis.command('FLUSHALL'),
];

// Calm begins once all have stayed in step for over a heartbeat.
async function settle(proxies) {
  const states = () => Promise.all(proxies.map((proxy) => proxy.fleet()));
  await eventually(async () => {
    const before = await states();
    await delay(1200);
    return (await states()).every((now, i) => before[i].joined && now.members === 3 && now.outages === before[i].outages);
  });
  calm = { version: versions.begun };
}

await scoped(async (t) => {
  const { proxies, redis, upstream } = await startFleet(t, { tools, config: CONFIG, size: 3 });
  upstream.received.push = () => {};
  for (const proxy of proxies) proxy.life = {};
  const pick = () => proxies[below(proxies.length)];
  let isOver = false;

  async function visit() {
    while (!isOver) {
      await (below(40) === 0 ? write(pick()) : read(pick(), pick()));
      await delay(below(20));
    }
  }
  async function breakThings() {
    for (const end = Date.now() + seconds * 1000; Date.now() < end && !isOver; await delay(1500)) {
      calm = null;
      await FAULTS[tally.faults++ % FAULTS.length]({ proxy: pick(), redis });
      await settle(proxies);
    }
  }
  const tasks = [breakThings(), ...Array.from({ length: CLIENTS }, visit)];
  await Promise.allSettled(tasks.map((task) => task.finally(() => (isOver = true))));
  console.log(tally);
  await Promise.all(tasks).catch((error) => {
    for (const proxy of proxies) console.error(proxy.log.tail(20));
    throw error;
  });
  assert.ok(Object.values(tally).every((count) => count > 0), 'too little was tried');
});
console.log(`soak: no wrong answer, failed call, crash or leak in a fleet in ${seconds} s`);
