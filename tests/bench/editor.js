// What a person at an editor feels: the real filesystem server over stdio, directly and through a
// proxy with no flags, in wall-clock time.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { defer, launch, repoPath, scoped, stdioClient, tempDir } from '../e2e/support/index.js';
import { KB, MB } from './document.js';
import { inTurns } from './load.js';
import { BOTH_CORES, LOAD_CORE, pinSelf } from './machine.js';
import { under } from './report.js';

const SERVER = repoPath('tests/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js');
const FILES = [
  ['5 KB', 5 * KB, 300],
  ['1 MB', MB, 20],
];
const LAUNCHES = 7;

function commands(dir, cache) {
  const direct = [process.execPath, SERVER, dir];
  const proxy = [process.env.PROXY, '--stdio', '--', ...direct];
  const start = (argv) => (t) => stdioClient({ child: launch(t, argv, { env: { XDG_CACHE_HOME: cache } }) });
  return { direct: start(direct), proxy: start(proxy) };
}

async function milliseconds(work) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

function row(work, { proxy, direct }, goal, holds) {
  const ms = (value) => `${value.toFixed(value < 100 ? 2 : 0)} ms`;
  const cells = [ms(proxy), `directly: ${ms(direct)}`, `${(proxy / direct).toFixed(2)}×`];
  return { work, cells: [...cells, goal, holds ? 'met' : '**missed**'] };
}

const each = (object, make) => Object.fromEntries(Object.entries(object).map(([name, value]) => [name, make(value)]));

export async function editor(t, { rounds }) {
  pinSelf(BOTH_CORES);
  defer(t, () => pinSelf(LOAD_CORE));
  const dir = tempDir(t);
  const starts = commands(dir, tempDir(t));
  const clients = { direct: await starts.direct(t), proxy: await starts.proxy(t) };
  const source = readFileSync(repoPath('proxy/core/call.c'), 'latin1');
  const rows = [];
  for (const [size, bytes, calls] of FILES) {
    const path = join(dir, `${bytes}.c`);
    const text = source.repeat(Math.ceil(bytes / source.length)).slice(0, bytes);
    writeFileSync(path, text);
    const read = (client) => async () => {
      let reply;
      const ms = await milliseconds(async () => (reply = await client.call('read_text_file', { path })));
      assert.ok(reply.result.content[0].text === text, 'the file came back changed');
      return ms;
    };
    const times = await inTurns(calls * rounds, each(clients, read));
    const added = times.proxy - times.direct;
    const holds = added < 0.05 * times.direct || added < 0.2;
    rows.push(row(`an uncached read of ${size}`, times, 'adds under 5% or 0.2 ms', holds));
  }
  const list = (start) => () =>
    scoped((own) => milliseconds(async () => assert.ok((await (await start(own)).listTools()).length > 0)));
  const times = await inTurns(LAUNCHES * rounds, each(starts, list));
  const goal = under(30, ' ms');
  return [...rows, row('from launch to the first tool list', times, `adds ${goal.text}`, goal.holds(times.proxy - times.direct))];
}
