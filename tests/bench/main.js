// The benchmark. scripts/bench builds what it needs and names the programs in $PROXY, $FLOOR
// and $TURNS.
import { writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { scoped } from '../e2e/support/index.js';
import { crowd } from './crowd.js';
import { editor } from './editor.js';
import { fleet } from './fleet.js';
import { latency, memory } from './large.js';
import { CONNECTIONS } from './load.js';
import { LOAD_CORE, pinSelf, SERVER_CORE } from './machine.js';
import { query } from './query.js';
import { chart, table } from './report.js';
import { session } from './session.js';
import { overload, pool } from './slow.js';
import { stall } from './stall.js';
import { store } from './store.js';
import { fastmcp, hits, pass, spread } from './throughput.js';
import { tls } from './tls.js';
import { tokens } from './tokens.js';
import { views } from './views.js';

const SECTIONS = { hits, fastmcp, tls, spread, views, pass, editor, latency, stall, memory, store, pool, overload, crowd, fleet, query, tokens, session };

// Each number's default, and its largest value.
const NUMBERS = { rounds: [3, 25], seconds: [1, 15], entries: [100_000, 200_000] };

const USAGE = `usage: scripts/bench [--rounds N] [--seconds N] [--entries N] [--svg FILE] [SECTION...]

Prints a Markdown table for each of these sections, or for all:
  hits     cache hits of three sizes on each frontend, beside nginx, Varnish and a bare libuv server
  fastmcp  hits beside FastMCP's caching middleware, if $FASTMCP_PYTHON or python3 has it
  tls      hits over TLS, beside nginx with the same cipher
  spread   hits over many entries, beside hits on one
  views    a repeated view of a stored answer, beside a plain hit
  pass     the CPU time of an uncached call, beside npm's mcp-proxy
  editor   a read and a launch over --stdio, beside the real filesystem server alone
  latency  the p99 of hits while large answers are normalized and stored
  stall    the longest turn of the loop, with large answers, requests, batches and tool lists
  memory   at rest, for idle connections and for large answers
  store    the disk for an entry, and the CPU time of a miss in a full store
  pool     four blocking children, beside one
  overload how much a slow child still answers when it is offered too much
  crowd    peak memory with 300 stalled clients, and hits during one large request
  fleet    three proxies on a Redis: upstream calls, a shared hit, and what a write waits
  query    the CPU time and memory of a sum over 32 MB, beside jq
  tokens   what answers and questions cost a model, beside calling the server directly
  session  what fifteen tasks on real file, git, browser and memory servers cost a model

  --rounds N   take the median of N rounds (3)
  --seconds N  of each server in each round (1)
  --entries N  for spread (100000, which need over a gigabyte in the temporary directory)
  --recordings FILE  tool results for tokens and store (see tests/bench/tokens.js); may be repeated
  --svg FILE   also draw the hits section

A wrong reply fails the run. A missed target is only reported.`;

function readOptions() {
  const strings = Object.fromEntries(
    [...Object.keys(NUMBERS), 'svg'].map((name) => [name, { type: 'string' }]),
  );
  const { values, positionals } = parseArgs({
    options: { ...strings, recordings: { type: 'string', multiple: true }, help: { type: 'boolean', short: 'h' } },
    allowPositionals: true,
  });
  for (const [name, [standard, most]] of Object.entries(NUMBERS)) {
    const value = (values[name] = Number(values[name] ?? standard));
    if (!Number.isInteger(value) || value < 1 || value > most) {
      throw new Error(`--${name} takes a whole number from 1 to ${most}`);
    }
  }
  const sections = positionals.length > 0 ? positionals : Object.keys(SECTIONS);
  const unknown = sections.find((name) => !Object.hasOwn(SECTIONS, name));
  if (unknown) throw new Error(`there is no section "${unknown}"`);
  if (values.svg && !sections.includes('hits')) throw new Error('--svg needs the hits section');
  return { ...values, sections, floor: process.env.FLOOR, turns: process.env.TURNS };
}

function leave(status, message) {
  console[status === 0 ? 'log' : 'error'](message);
  process.exit(status);
}

let options;
try {
  options = readOptions();
} catch (error) {
  leave(2, `bench: ${error.message} (see --help)`);
}
if (options.help) leave(0, USAGE);
if (SERVER_CORE === LOAD_CORE)
  leave(1, 'bench: needs two cores, one for the server and one for the load');

pinSelf(LOAD_CORE);
for (const name of options.sections) {
  const began = Date.now();
  try {
    const rows = await scoped((t) => SECTIONS[name](t, options));
    if (rows.length > 0) console.log(`<!-- ${name} -->\n${table(rows)}\n`);
    if (name === 'hits' && options.svg) writeFileSync(options.svg, chart(rows));
  } catch (error) {
    console.error(`bench: ${name} failed:`, error);
    process.exitCode = 1;
  }
  console.error(`bench: ${name} took ${Math.round((Date.now() - began) / 1000)} s`);
}

console.log(
  `Medians of ${options.rounds} rounds of ${options.seconds} s, in turns, with ${CONNECTIONS} connections, on ${cpus()[0].model}.`,
);
