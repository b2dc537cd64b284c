// Writes that take effect after their call has ended: tasks. See write-faults.test.js too.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  HOLD,
  httpUpstream,
  legacyClient,
  modernClient,
  restClient,
  startProxy,
  stdioUpstream,
} from './support/index.js';

const TTL = ['--ttl', '1m'];

function reader(proxy) {
  return async (name = 'get_rows') => {
    const { outcome, envelope } = await modernClient(proxy).call(name);
    await proxy.stored();
    return `${outcome} ${envelope.data.rows}`;
  };
}

for (const era of ['legacy', 'modern']) {
  test(`nothing is stored while a write runs as a ${era} task`, async (t) => {
    let rows = 0;
    const task = { taskId: 't1', status: 'working', createdAt: '', lastUpdatedAt: '' };
    const get_rows = () => `{"rows": ${rows}}`;
    const upstream = await httpUpstream(t, {
      era,
      tools: {
        get_rows,
        get_other: get_rows,
        insert: era === 'modern' ? { resultType: 'task', ...task } : { task },
      },
      methods: { 'tasks/get': () => task },
    });
    const options = { upstream, args: TTL, config: '[endpoint insert]\ninvalidates = get_r*' };
    const proxy = await startProxy(t, options);
    const client = era === 'modern' ? modernClient(proxy) : await legacyClient(proxy);
    const read = reader(proxy);
    await client.request('tools/call', { name: 'insert', ...(era === 'legacy' && { task: {} }) });
    assert.equal(await read(), 'miss 0');
    assert.deepEqual([await read('get_other'), await read('get_other')], ['miss 0', 'hit 0']);
    const other = reader(await startProxy(t, { ...options, cacheDir: proxy.cacheDir }));
    rows = 1;
    assert.equal(await read(), 'miss 1');

    assert.deepEqual([await other(), await other()], ['miss 1', 'miss 1']);
    rows = 2;
    task.status = 'failed';
    const headers = { 'mcp-name': 't1' };
    assert.ok((await client.request('tasks/get', { taskId: 't1' }, { headers })).result);
    assert.deepEqual([await read(), await read(), await other()], ['miss 2', 'hit 2', 'hit 2']);
  });
}

test('a write whose answer is dropped does not invite a retry', async (t) => {
  const large = JSON.stringify(['x'.repeat(3 << 20)]);
  const upstream = await stdioUpstream(t, { tools: { insert: HOLD, set: HOLD } });
  const proxy = await startProxy(t, { upstream, config: '[server]\nmax_memory = 8M' });
  const writing = restClient(proxy).call('insert');
  const insert = await upstream.held('insert');
  const holding = restClient(proxy).call('set', { text: large });
  const set = await upstream.held('set');
  insert.answer(large);
  const { status, headers, envelope } = await writing;
  assert.deepEqual([status, headers['retry-after']], [502, undefined]);
  assert.match(envelope.error.message, /The tool has run/);
  set.answer('1');
  await holding;
});

test("a task's result keeps the options and the no-store of the request for it", async (t) => {
  const rows = Array.from({ length: 500 }, (_, n) => ({ n, name: `row ${n}` }));
  const task = { taskId: 't1', status: 'working', createdAt: '', lastUpdatedAt: '' };
  const upstream = await httpUpstream(t, {
    tools: { report: { task } },
    methods: { 'tasks/result': { content: [{ type: 'text', text: JSON.stringify(rows) }] } },
  });
  const proxy = await startProxy(t, { upstream, config: '[endpoint report]\nmax_tokens = 400' });
  const client = await legacyClient(proxy);
  await client.request('tools/call', { name: 'report', task: {} });
  const result = async (extra) =>
    (await client.request('tasks/result', { taskId: 't1' }, extra)).envelope;

  assert.deepEqual((await result({ options: { max_tokens: 0 } })).data, rows);
  const unstored = await result({ headers: { 'cache-control': 'no-store' } });
  assert.equal(unstored.meta.omitted[0].cursor, undefined);
  assert.ok((await result()).meta.omitted[0].cursor);
});
