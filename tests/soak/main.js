// The soak: `node main.js SECONDS stdio|http`, as scripts/soak runs it.
import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { memoryBytes } from '../bench/machine.js';
import {
  httpUpstream,
  isRunning,
  scoped,
  send,
  startProxy,
  stdioUpstream,
} from '../e2e/support/index.js';
import { tally, TOOLS, visit } from './clients.js';

const [seconds, transport] = [Number(process.argv[2]), process.argv[3]];
const CLIENTS = 16;
// A short run looks for wrong answers and races only: it is over before memory settles.
const PERIODS = seconds < 30 ? 1 : 5;

const configOf = (turn) => `
[server]
max_sessions = 40
[upstream]
max_concurrent = ${turn % 2 ? 8 : 64}
forward_cancel = ${turn % 3 ? 'on' : 'off'}
[cache]
max_size = ${turn % 2 ? 4 : 8}M
[watch tip]
endpoint = height
every = 500ms
[endpoint *]
timeout = 1s
[endpoint cached watched cut]
ttl = ${turn % 2 ? '500ms' : '1m'}
stale_while_revalidate = 1s
stale_if_error = 1m
[endpoint watched]
invalidate_on = tip
[endpoint cut]
max_tokens = 600
[endpoint write]
invalidates = cut
`;

async function breakUpstream(upstream) {
  if (transport === 'stdio') return upstream.child.exit();
  await upstream.stop();
  upstream.sessions.clear();
  return upstream.start();
}

// Runs the clients and the faults for one period.
async function period(proxy, upstream) {
  const end = Date.now() + (seconds * 1000) / PERIODS;
  const repeat = async (act, pauseMs) => {
    for (let turn = 1; Date.now() < end; turn++) await Promise.all([act(turn), delay(pauseMs)]);
  };
  await Promise.all([
    ...Array.from({ length: CLIENTS }, () => repeat(() => visit(proxy), 0)),
    repeat((turn) => turn % 11 === 3 && breakUpstream(upstream), 1000),
    repeat((turn) => proxy.reload(configOf(turn)), 1300),
    repeat(async () => assert.equal((await proxy.cache('purge', 'c*')).status, 0), 3100),
  ]);
}

// Once the copies of large answers have been let go.
async function atRest({ pid }) {
  await delay(11_000);
  return {
    megabytes: memoryBytes(pid, 'RssAnon') / 2 ** 20,
    descriptors: readdirSync(`/proc/${pid}/fd`).length,
  };
}

await scoped(async (t) => {
  const tools = { ...TOOLS, height: () => String(Math.floor(Date.now() / 2000)) };
  const upstream = await (transport === 'stdio' ? stdioUpstream : httpUpstream)(t, { tools });
  for (const inbox of [upstream.received, upstream.holds, upstream.requests ?? {}])
    inbox.push = () => {};
  // A small quarantine fills at once, and so does not look like growth.
  const env = { ASAN_OPTIONS: 'quarantine_size_mb=16:allocator_release_to_os_interval_ms=500' };
  const proxy = await startProxy(t, { upstream, config: configOf(0), env });

  const samples = [];
  while (samples.length < PERIODS) {
    await period(proxy, upstream).catch((error) => {
      console.error(proxy.log.tail(80));
      throw error;
    });
    if (PERIODS === 1) break;
    samples.push(await atRest(proxy));
    console.log(
      `at rest: ${samples.at(-1).megabytes.toFixed(1)} MB, ${samples.at(-1).descriptors} descriptors`,
    );
  }
  const { json: status } = await send(proxy, { path: '/status?format=json' });
  await proxy.stop();
  console.log({ ...tally, evictions: status.cache.evictions, restarts: status.upstream.restarts });

  assert.ok(tally['right answers'] > tally.visits / 2, 'too little was tried');
  if (PERIODS > 1) {
    const [early, last] = [samples[1], samples.at(-1)];
    assert.ok(status.cache.evictions > 0, 'nothing was evicted');
    assert.ok(last.megabytes < early.megabytes * 1.25, 'memory has grown');
    assert.ok(
      last.descriptors <= early.descriptors + (transport === 'stdio' ? 0 : 64),
      'descriptors have grown',
    );
  }
  assert.deepEqual(
    (upstream.children?.items ?? []).filter(({ pid }) => isRunning(pid)),
    [],
    'orphans',
  );
});
console.log(`soak: no wrong answer, crash, leak or orphan in ${seconds} s`);
