// The store: the disk that entries take, and what a miss costs once the store is full.
// With $BASELINE, the path of another build, the recordings' disk is set beside that build's.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { rawSocket, restClient, scoped, startProxy, stdioUpstream } from '../e2e/support/index.js';
import { cpuSeconds, untilIdle } from './machine.js';
import { atMost, count, ratioRow, under, valueRow } from './report.js';
import { readRecordings } from './tokens.js';

const [FEW, MANY, TIMED, CALLERS] = [2500, 88_000, 10_000, 8];

const statsOf = async (proxy) => JSON.parse((await proxy.cache('stats', '--json')).stdout);

async function recordedBytes(binary, recordings, config) {
  const own = process.env.PROXY;
  process.env.PROXY = binary;
  const bytes = await scoped(async (t) => {
    const tools = { get_answer: ({ args }) => recordings[args.n].answer };
    const upstream = await stdioUpstream(t, { tools });
    const proxy = await startProxy(t, { upstream, config: `[endpoint *]\nttl = 1h\nwrites = off\n${config}` });
    for (const n of recordings.keys()) await restClient(proxy).call('get_answer', { n });
    await proxy.stop();
    const stats = await statsOf(proxy);
    assert.equal(stats.entries, recordings.length);
    return stats.bytes;
  });
  process.env.PROXY = own;
  return bytes;
}

async function recordingRows(recordings) {
  const rows = [];
  for (const config of ['', 'max_tokens = 2000']) {
    const work = `disk for ${recordings.length} recordings${config && `, ${config}`}`;
    const ours = await recordedBytes(process.env.PROXY, recordings, config);
    const theirs = await recordedBytes(process.env.BASELINE, recordings, config);
    rows.push(ratioRow(work, ours, 'baseline', theirs, (n) => `${count(n / 1024)} KB`, atMost(1.25)));
  }
  return rows;
}

// 497 bytes of JSON that no compressor shortens much.
const smallAnswer = () =>
  JSON.stringify({
    n: 1,
    ...Object.fromEntries(
      Array.from({ length: 10 }, (_, i) => [`field_${i}`, randomBytes(18).toString('hex')]),
    ),
  });

async function missRows(t) {
  const upstream = await stdioUpstream(t, { tools: { get_answer: smallAnswer } });
  const config = (size) => `[cache]\nmax_size = ${size}\n[endpoint *]\nttl = 1h\nwrites = off\n`;
  const proxy = await startProxy(t, { upstream, config: config('1G') });
  const sockets = await Promise.all(Array.from({ length: CALLERS }, () => rawSocket(t, proxy)));
  let calls = 0;
  async function missUpTo(end) {
    const [from, before] = [calls, cpuSeconds([proxy.pid])];
    await Promise.all(
      sockets.map(async (socket) => {
        while (calls < end) {
          socket.write(`GET /get_answer?n=${calls++} HTTP/1.1\r\nHost: localhost\r\n\r\n`);
          assert.equal((await socket.replies.next()).status, 200);
        }
      }),
    );
    await untilIdle(proxy.pid);
    return ((cpuSeconds([proxy.pid]) - before) * 1e6) / (end - from);
  }

  await missUpTo(FEW);
  const few = await missUpTo(FEW + TIMED);
  await missUpTo(MANY);
  const { bytes, entries } = await statsOf(proxy);
  await proxy.reload(config(bytes)); // from now on, each miss has to evict
  await missUpTo(MANY + TIMED);
  const many = await missUpTo(MANY + 2 * TIMED);
  const micros = (value) => `${count(value)} µs`;
  return [
    valueRow('disk for an answer of 500 bytes', bytes / entries / 1024, under(2, ' KB')),
    ratioRow(`CPU of a miss, full at ${count(MANY)} entries`, many, `from ${count(FEW)}`, few, micros, atMost(1.5)),
  ];
}

export async function store(t, options) {
  const recordings = readRecordings(options.recordings ?? []);
  const compares = recordings.length > 0 && process.env.BASELINE !== undefined;
  return [...(compares ? await recordingRows(recordings) : []), ...(await missRows(t))];
}
