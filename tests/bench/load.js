// Load from wrk, counted only once it has been checked.
//
// A leg is one server under one kind of request:
//   server    {url, pids(), upstreamCalls()}
//   request   (id, key) → {path, headers, body}
//   check     (reply, id, key), which throws unless the reply is the right one
//   keys      if set, every request has a new id and one of this many keys
//   passes    true if every request must reach the upstream; otherwise none may
import assert from 'node:assert/strict';
import { randomInt } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { repoPath, run, scoped, send, tempDir } from '../e2e/support/index.js';
import { httpText } from './connection.js';
import { FIRST } from './document.js';
import { cpuSeconds, LOAD_CORE, pinned } from './machine.js';

export const CONNECTIONS = 32;
const SAMPLES = 4;
// Replies differ by a few digits of Age and the like, and by the framing of chunks.
const SLACK_BYTES = 32;

// Ids are never used twice: within a session, a server may cross answers that share one.
let nextId = FIRST;

async function sample({ server, request, check, keys }) {
  const [id, key] = keys ? [nextId++, FIRST + randomInt(keys)] : [FIRST, FIRST];
  const reply = await send(server, request(id, key));
  assert.equal(reply.status, 200, reply.text);
  check(reply, id, key);
  const head = Object.entries(reply.headers).map(([name, value]) => `${name}: ${value}\r\n`);
  return Buffer.byteLength(`HTTP/1.1 200 OK\r\n${head.join('')}\r\n${reply.text}`);
}

const wrk = ({ server, request, keys }, seconds) =>
  scoped(async (t) => {
    const file = join(tempDir(t), 'request');
    const fixed = request(FIRST, FIRST);
    const varied = { ...fixed, body: fixed.body.replaceAll(FIRST, '%d') };
    writeFileSync(file, httpText(server, keys ? varied : fixed, fixed.body.length));
    const firstId = nextId;
    if (keys) nextId += 500_000 * seconds;
    const { status, stdout, stderr } = await run([
      ...pinned(LOAD_CORE),
      'wrk',
      '-t1',
      `-c${CONNECTIONS}`,
      `-d${seconds}s`,
      '--timeout',
      '30s',
      '-s',
      repoPath('tests/bench/load.lua'),
      server.url,
      '--',
      file,
      ...(keys ? [firstId, FIRST, keys] : []),
    ]);
    assert.equal(status, 0, stdout + stderr);
    return JSON.parse(stdout.trim().split('\n').at(-1));
  });

async function sampleDuring(leg, seconds) {
  let size;
  for (let i = 0; i < SAMPLES; i++) {
    await delay((seconds * 1000) / (SAMPLES + 1));
    size = await sample(leg);
  }
  return size;
}

function assertBetween(value, low, high, what) {
  assert.ok(value >= low && value <= high, `${what}: ${value}, where ${low} to ${high} was due`);
}

// → replies for each second of the server's CPU time.
export async function throughput(leg, seconds) {
  const { server } = leg;
  const pids = server.pids();
  const callsBefore = await server.upstreamCalls();
  const cpuBefore = cpuSeconds(pids);
  const [{ requests, bytes, errors }, size] = await Promise.all([
    wrk(leg, seconds),
    sampleDuring(leg, seconds),
  ]);
  const cpu = cpuSeconds(pids) - cpuBefore;
  const calls = (await server.upstreamCalls()) - callsBefore;

  // When wrk stops, each connection may have one request under way.
  assert.ok(requests > 0 && errors === 0, `${errors} errors in ${requests} requests`);
  assertBetween(
    bytes,
    requests * (size - SLACK_BYTES),
    (requests + CONNECTIONS) * (size + SLACK_BYTES),
    'bytes read',
  );
  const [fewest, most] = leg.passes ? [requests, requests + CONNECTIONS + SAMPLES] : [0, 0];
  assertBetween(calls, fewest, most, 'upstream calls');
  return (requests + SAMPLES) / cpu;
}

export const quantile = (values, q) =>
  values.toSorted((a, b) => a - b)[Math.floor(values.length * q)];

// Runs each of {name: measure} once a round, so that drift in the machine falls on all alike.
// → {name: median}
export async function inTurns(rounds, measures) {
  const results = Object.fromEntries(Object.keys(measures).map((name) => [name, []]));
  for (let round = 0; round < rounds; round++) {
    for (const [name, measure] of Object.entries(measures)) results[name].push(await measure());
  }
  return medians(results);
}

export const medians = (series) =>
  Object.fromEntries(Object.entries(series).map(([name, values]) => [name, quantile(values, 0.5)]));

// {name: leg} → {name: median throughput}
export function race(legs, { rounds, seconds }) {
  const measure = (name, leg) => () =>
    throughput(leg, seconds).catch((cause) => Promise.reject(new Error(`${name} failed a check`, { cause })));
  return inTurns(rounds, Object.fromEntries(Object.entries(legs).map(([name, leg]) => [name, measure(name, leg)])));
}
