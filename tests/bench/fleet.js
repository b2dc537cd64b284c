// The section on three proxies that share a Redis, beside three that do not.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { startProxy, stdioUpstream } from '../e2e/support/index.js';
import { fleetConfig, outcomeIn } from '../e2e/support/fleet.js';
import { startRedis } from '../e2e/support/redis.js';
import { Connection } from './connection.js';
import { pinned, SERVER_CORE, untilIdle } from './machine.js';
import { atMost, count, ratioRow } from './report.js';

const [KEYS, AT_ONCE, WRITES] = [1000, 16, 300];
const CONFIG = '[endpoint read]\nttl = 1h\n[endpoint save]\ninvalidates = none';
const ROWS = Array.from({ length: 60 }, (_, n) => ({ n, address: `9f${(n * 7919).toString(36).repeat(14)}` }));

const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];

// Of all threads. Clock ticks would be too coarse for a thousand calls.
const cpuMicroseconds = (pid) =>
  readdirSync(`/proc/${pid}/task`).reduce(
    (sum, task) => sum + parseInt(readFileSync(`/proc/${pid}/task/${task}/schedstat`, 'utf8')) / 1000,
    0,
  );

async function startThree(t, redis) {
  const tools = { read: ({ args }) => JSON.stringify({ key: args.key, rows: ROWS }), save: '1' };
  const upstream = await stdioUpstream(t, { tools });
  const config = redis ? fleetConfig(redis.url, CONFIG) : CONFIG;
  const proxies = [];
  while (proxies.length < 3) {
    const proxy = await startProxy(t, { upstream, config, wrapper: pinned(SERVER_CORE) });
    if (redis) await proxy.log.next(/joined the fleet/);
    proxy.connections = Array.from({ length: AT_ONCE }, () => new Connection(proxy));
    proxies.push(proxy);
  }
  return { upstream, proxies };
}

// Asks for each key of the set once, and checks the replies.
function readAll(proxy, set, outcome) {
  let next = 0;
  return Promise.all(
    proxy.connections.map(async (connection) => {
      while (next < KEYS) {
        const key = `${set} ${next++}`;
        const reply = await connection.exchange({ path: '/read', body: JSON.stringify({ key }) });
        assert.equal(reply.json.data.key, key);
        if (outcome) assert.equal(outcomeIn(reply), outcome);
      }
    }),
  );
}

async function upstreamCalls({ upstream, proxies }) {
  await Promise.all(proxies.map((proxy) => readAll(proxy, 'at once')));
  return upstream.calls('read').length;
}

// → the CPU time of one call in each of these processes
async function cost(pids, proxy, set, outcome) {
  const before = pids.map(cpuMicroseconds);
  await readAll(proxy, set, outcome);
  await untilIdle(proxy.pid);
  return pids.map((pid, i) => (cpuMicroseconds(pid) - before[i]) / KEYS);
}

async function writeMs({ proxies: [proxy] }) {
  const times = [];
  while (times.length < WRITES) times.push((await proxy.connections[0].exchange({ path: '/save', body: '{}' })).ms);
  return median(times);
}

export async function fleet(t, { rounds }) {
  const redis = await startRedis(t);
  const [shared, apart] = [await startThree(t, redis), await startThree(t)];
  const calls = [await upstreamCalls(shared), await upstreamCalls(apart)];
  const writes = [await writeMs(shared), await writeMs(apart)];

  const [a, b] = shared.proxies;
  const samples = { miss: [], shared: [], hit: [] };
  for (let round = 0; round < rounds; round++) {
    for (const [outcome, proxy] of [['miss', a], ['shared', b], ['hit', b]])
      samples[outcome].push(await cost([proxy.pid, redis.pid], proxy, round, outcome));
  }
  const [ofProxy, ofRedis] = [0, 1].map((i) => (outcome) => median(samples[outcome].map((pair) => pair[i])));
  const [us, ms] = [(value) => `${value.toFixed(0)} µs`, (value) => `${value.toFixed(2)} ms`];
  const callsGoal = { text: `at most ${count(KEYS)}`, holds: () => calls[0] <= KEYS };
  return [
    ratioRow(`upstream calls, ${count(KEYS)} keys asked of three proxies at once`, calls[0], 'no fleet', calls[1], count, callsGoal),
    ratioRow("proxy's CPU, shared hit of 5 KB with its local write", ofProxy('shared'), 'local hit', ofProxy('hit'), us, atMost(5)),
    ratioRow("Redis's CPU, that shared hit", ofRedis('shared'), 'miss', ofRedis('miss'), us),
    ratioRow('median time of a write', writes[0], 'no fleet', writes[1], ms),
  ];
}
