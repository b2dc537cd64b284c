// The sections in which the upstream, not the proxy, is the limit. They measure wall-clock time.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { nodeUpstream, repoPath, restClient, scoped, startProxy } from '../e2e/support/index.js';
import { atLeast, atMost, ratioRow, valueRow } from './report.js';

const [WORK_MS, TIMEOUT_MS, MEASURE_MS] = [50, 2000, 20_000];
const CAPACITY = 1000 / WORK_MS;

const times = (count, make) => Promise.all(Array.from({ length: count }, make));

// Gives `body` a function that makes one timed call.
const withSleeper = ({ processes = 1, flags = [], givesUp = false }, body) =>
  scoped(async (t) => {
    const upstream = nodeUpstream(repoPath('tests/bench/sleeper.js'), ...flags);
    const config = `[upstream]\nprocesses = ${processes}
[endpoint work]
writes = off
${givesUp ? '' : `timeout = ${TIMEOUT_MS}ms`}\n`;
    const rest = restClient(await startProxy(t, { upstream, config }));
    return body(async (ms = WORK_MS) => {
      const start = performance.now();
      const reply = rest.call('work', { ms });
      const leaving = givesUp ? [sleep(TIMEOUT_MS).then(() => (reply.abort(), { status: 504 }))] : [];
      const { status, headers } = await Promise.race([reply, ...leaving]);
      assert.ok([200, 504].includes(status) || (status === 503 && headers['retry-after']));
      return { status, start, end: performance.now() };
    });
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

async function usefulShare(call, load, settleMs) {
  const [begin, calls] = [performance.now(), []];
  for (let due = 0; due < settleMs + MEASURE_MS; due += WORK_MS / load) {
    if (begin + due > performance.now()) await sleep(begin + due - performance.now());
    calls.push(call());
  }
  const isMeasured = ({ end }) => end > begin + settleMs && end <= begin + settleMs + MEASURE_MS;
  const answered = (await Promise.all(calls)).filter((c) => c.status === 200 && isMeasured(c));
  return (100 * answered.length) / ((CAPACITY * MEASURE_MS) / 1000);
}

async function sideBySide(call) {
  const calls = await times(200, () => call(1000));
  assert.ok(calls.every(({ status }) => status === 200));
  const slowest = Math.max(...calls.map(({ start, end }) => end - start));
  return valueRow('a first burst of 200 calls of 1 s, side by side', slowest, atMost(1300, ' ms'));
}

export async function overload() {
  const rows = [];
  for (const [what, options, settleMs, least] of [
    ['timeout = 2s, the first 20 s', {}, 0, 90],
    ['callers that hang up after 2 s, the first 20 s', { givesUp: true }, 0, 90],
    ['callers that hang up after 2 s, after 15 s', { givesUp: true }, 15_000, 90],
  ]) {
    const share = await withSleeper(options, (call) => usefulShare(call, 3, settleMs));
    rows.push(valueRow(`answered, of capacity: ${what}`, share, atLeast(least, '%')));
  }
  rows.push(await withSleeper({ flags: ['--side-by-side'] }, sideBySide));
  return rows;
}
