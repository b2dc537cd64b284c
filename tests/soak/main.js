// The soak: `node main.js SECONDS team|stdio|http`, as scripts/soak runs it.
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
import { serverCertificate } from '../e2e/support/tls.js';
import { tally } from './checks.js';
import { as, NAMED_CLIENTS, visit } from './clients.js';
import { deposits, pick, TOOLS } from './tools.js';

const [seconds, setup] = [Number(process.argv[2]), process.argv[3]];
const [isTeam, hasChildren] = [setup === 'team', setup !== 'http'];
const CLIENTS = 16;
// A short run looks for wrong answers and races only: it is over before memory settles.
const PERIODS = seconds < 30 ? 1 : 5;

const configOf = (turn, fixed) => `${fixed}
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
[endpoint cached watched cut rows]
ttl = ${turn % 2 ? '500ms' : '1m'}
stale_while_revalidate = 1s
stale_if_error = 1m
[endpoint watched]
invalidate_on = tip
[endpoint cut]
max_tokens = 600
[endpoint write]
invalidates = cut
[endpoint balance]
ttl = 1m
[endpoint deposit]
invalidates = balance
`;

async function breakUpstream(upstream) {
  if (hasChildren) return pick([...upstream.streams])?.exit();
  await upstream.stop();
  upstream.sessions.clear();
  return upstream.start();
}

// Runs the clients and the faults for one period.
async function period(proxy, upstream, fixed) {
  const end = Date.now() + (seconds * 1000) / PERIODS;
  const repeat = async (act, pauseMs) => {
    for (let turn = 1; Date.now() < end; turn++) await Promise.all([act(turn), delay(pauseMs)]);
  };
  await Promise.all([
    ...Array.from({ length: CLIENTS }, () => repeat(() => visit(proxy, { named: isTeam }), 0)),
    repeat((turn) => turn % 11 === 3 && breakUpstream(upstream), 1000),
    repeat((turn) => proxy.reload(configOf(turn, fixed)), 1300),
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
  const upstream = await (hasChildren ? stdioUpstream : httpUpstream)(t, { tools });
  for (const inbox of [upstream.received, upstream.holds, upstream.requests ?? {}])
    inbox.push = () => {};
  // A small quarantine fills at once, and so does not look like growth.
  const env = { ASAN_OPTIONS: 'quarantine_size_mb=16:allocator_release_to_os_interval_ms=500' };
  const fixed = isTeam ? `${serverCertificate(t).config}${NAMED_CLIENTS}[upstream]\nprocesses = 3` : '';
  const proxy = await startProxy(t, { upstream, config: configOf(0, fixed), env });
  if (isTeam) proxy.url = proxy.url.replace('http:', 'https:');

  const samples = [];
  while (samples.length < PERIODS) {
    await period(proxy, upstream, fixed).catch((error) => {
      console.error(proxy.log.tail(80));
      throw error;
    });
    if (PERIODS === 1) break;
    samples.push(await atRest(proxy));
    console.log(
      `at rest: ${samples.at(-1).megabytes.toFixed(1)} MB, ${samples.at(-1).descriptors} descriptors`,
    );
  }
  const { json: status } = await send(proxy, { path: '/status?format=json', ...as('ops') });
  await proxy.stop();
  console.log({ ...tally, evictions: status.cache.evictions, restarts: status.upstream.restarts });

  assert.ok(tally['right answers'] > tally.visits / 2, 'too little was tried');
  assert.deepEqual([...deposits].filter(([, runs]) => runs > 1), [], 'a write ran twice');
  if (PERIODS > 1) {
    const [early, last] = [samples[1], samples.at(-1)];
    assert.ok(status.cache.evictions > 0, 'nothing was evicted');
    for (const what of ['queries', 'writes', 'reads after a write'])
      assert.ok(tally[what] > 0, `there were no ${what}`);
    assert.ok(last.megabytes < early.megabytes * 1.25, 'memory has grown');
    assert.ok(
      last.descriptors <= early.descriptors + (hasChildren ? 0 : 64),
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
