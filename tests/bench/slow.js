// The sections in which the upstream, not the proxy, is the limit. They measure wall-clock time.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { nodeUpstream, repoPath, restClient, scoped, startProxy } from '../e2e/support/index.js';
import { atLeast, atMost, ratioRow, valueRow } from './report.js';

const [WORK_MS, TIMEOUT_MS, SETTLE_MS, MEASURE_MS] = [50, 2000, 4000, 10_000];
const CAPACITY = 1000 / WORK_MS;

const times = (count, make) => Promise.all(Array.from({ length: count }, make));

// Gives `body` a function that makes one timed call, and the client.
const withSleeper = ({ processes = 1, flags = [] }, body) =>
  scoped(async (t) => {
    const upstream = nodeUpstream(repoPath('tests/bench/sleeper.js'), ...flags);
    const config = `[upstream]\nprocesses = ${processes}
[endpoint work]
timeout = ${TIMEOUT_MS}ms\n`;
    const rest = restClient(await startProxy(t, { upstream, config }));
    return body(async (ms = WORK_MS) => {
      const start = performance.now();
      const { status, headers } = await rest.call('work', { ms });
      assert.ok([200, 504].includes(status) || (status === 503 && headers['retry-after']));
      return { status, start, end: performance.now() };
    }, rest);
  });

export async function pool() {
  const rateWith = (processes) =>
    withSleeper({ processes }, async (call) => {
      await times(16, () => call());
      const start = performance.now();
      await times(8, async () => {
        for (let i = 0; i < 10 * processes; i++) assert.equal((await call()).status, 200);
      });
      return (80 * processes * 1000) / (performance.now() - start);
    });
  const [one, four] = [await rateWith(1), await rateWith(4)];
  const show = (rate) => `${rate.toFixed(1)} calls/s`;
  return [ratioRow('a pool of four blocking children', four, 'one', one, show, atLeast(3.5))];
}

async function usefulShare(call, load) {
  const [begin, calls] = [performance.now(), []];
  for (let due = 0; due < SETTLE_MS + MEASURE_MS; due += WORK_MS / load) {
    if (begin + due > performance.now()) await sleep(begin + due - performance.now());
    calls.push(call());
  }
  const isMeasured = ({ end }) => end > begin + SETTLE_MS && end <= begin + SETTLE_MS + MEASURE_MS;
  const answered = (await Promise.all(calls)).filter((c) => c.status === 200 && isMeasured(c));
  return (100 * answered.length) / ((CAPACITY * MEASURE_MS) / 1000);
}

async function firstBurst(call, rest) {
  const calls = await times(200, () => call());
  const withStatus = (wanted) => calls.filter(({ status }) => status === wanted);
  const answered = withStatus(200).length;
  const wasted = (await rest.call('runs')).envelope.data - answered;
  const waits = withStatus(503).map(({ start, end }) => end - start);
  const median = waits.sort((a, b) => a - b)[waits.length >> 1];
  const share = (100 * answered) / (TIMEOUT_MS / WORK_MS);
  return [
    valueRow('a first burst of 200: answered, of what fits', share, atLeast(80, '%')),
    valueRow('a first burst of 200: run in vain', wasted, atMost(4, ' calls')),
    valueRow('a first burst of 200: median time to a 503', median, atMost(500, ' ms')),
  ];
}

async function sideBySide(call) {
  const calls = await times(64, () => call(1000));
  assert.ok(calls.every(({ status }) => status === 200));
  const slowest = Math.max(...calls.map(({ start, end }) => end - start));
  return valueRow('a first burst of 64 calls of 1 s, side by side', slowest, atMost(1300, ' ms'));
}

export async function overload() {
  const rows = [];
  for (const load of [1.5, 5]) {
    const share = await withSleeper({}, (call) => usefulShare(call, load));
    rows.push(valueRow(`answered at ${load}× capacity, of capacity`, share, atLeast(80, '%')));
  }
  rows.push(...(await withSleeper({}, firstBurst)));
  rows.push(await withSleeper({ flags: ['--side-by-side'] }, sideBySide));
  return rows;
}
