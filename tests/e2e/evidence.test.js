// suspect_log and restart_on: what the server's own log and a new child tell.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { HOLD, modernClient, startProxy, stdioUpstream } from './support/index.js';

const TROUBLE = 'ERROR node failed, key=hunter2\n';

async function startLogging(t) {
  const upstream = await stdioUpstream(t, { tools: { get_rows: HOLD, send_rows: HOLD } });
  const config = '[upstream]\nsuspect_log = ^ERROR\n[endpoint get_rows]\nttl = 1h\n';
  const proxy = await startProxy(t, { upstream, config });
  return { upstream, proxy, client: modernClient(proxy) };
}

test('an answer is suspect if the child logged an error while it ran', async (t) => {
  const { upstream, client } = await startLogging(t);
  const ask = async (line) => {
    const reply = client.call('get_rows');
    const call = await upstream.held();
    call.channel.stderr(line);
    call.answer('[]');
    return reply;
  };
  const marked = await ask(TROUBLE);
  assert.match(marked.envelope.meta.suspect, /logged an error/);
  assert.doesNotMatch(marked.text, /hunter2/);
  const good = await ask('INFO no ERROR here\n');
  assert.deepEqual([good.outcome, good.envelope.meta.suspect], ['miss', undefined]);
  assert.equal((await client.call('get_rows')).outcome, 'hit');
});

test('among several calls, a cached tool is asked once more, and a write never', async (t) => {
  const { upstream, client } = await startLogging(t);
  const write = client.call('send_rows');
  const writing = await upstream.held();
  const replies = [1, 2].map((n) => client.call('get_rows', { n }));
  const answerBoth = async (troubled) => {
    const calls = [await upstream.held(), await upstream.held()];
    for (const call of calls.sort((a, b) => a.args.n - b.args.n)) {
      if (call.args.n === troubled) call.channel.stderr(TROUBLE);
      call.answer(`[${call.args.n}]`);
      if (troubled === 2 && call.args.n === 1) await replies[0];
    }
  };
  await answerBoth(1);
  await answerBoth(2);
  writing.answer('[0]');
  const marks = (await Promise.all([...replies, write])).map((r) => 'suspect' in r.envelope.meta);
  assert.deepEqual(marks, [false, true, true]);
  assert.deepEqual([upstream.calls('get_rows').length, upstream.calls('send_rows').length], [4, 1]);
});

test('restart_on asks a new child for what the watch invalidated', async (t) => {
  let height = 1;
  const remembered = new Map();
  const upstream = await stdioUpstream(t, {
    tools: {
      get_height: () => `${height}`,
      get_slow: HOLD,
      get_box({ channel }) {
        if (!remembered.has(channel.pid)) remembered.set(channel.pid, height);
        return `${remembered.get(channel.pid)}`;
      },
    },
  });
  const proxy = await startProxy(t, {
    upstream,
    config: `[server]\nlog_level = debug\n[upstream]\nrestart_on = tip
[watch tip]\nendpoint = get_height\nevery = 20ms
[endpoint get_box]\nttl = 1h\ninvalidate_on = tip\n`,
  });
  await proxy.log.next('watch tip saw a change');
  const client = modernClient(proxy);
  const box = async () => {
    const { outcome, envelope } = await client.call('get_box');
    return `${outcome} ${envelope.data}`;
  };
  assert.deepEqual([await box(), await box()], ['miss 1', 'hit 1']);
  const first = upstream.child;
  const slow = client.call('get_slow');
  const running = await upstream.held();

  height = 2;
  await proxy.log.next('watch tip saw a change');
  assert.deepEqual([await box(), await box()], ['miss 2', 'hit 2']);
  running.answer('"finished"');
  assert.equal((await slow).envelope.success, true);
  await first.closed;
  assert.equal(upstream.children.items.length, 2);
});

test('a child that may remember a suspect answer is replaced', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { get_rows: HOLD } });
  const proxy = await startProxy(t, {
    upstream,
    config: `[upstream]\nsuspect_log = ^ERROR
[endpoint get_rows]\nttl = 1h\nrestart_if_suspect = on\n`,
  });
  const client = modernClient(proxy);
  const replies = [1, 2].map((n) => client.call('get_rows', { n }));
  const partial = [await upstream.held(), await upstream.held()];
  partial[0].channel.stderr(TROUBLE);
  for (const call of partial) call.answer('[]');
  for (let i = 0; i < partial.length; i++) {
    const call = await upstream.held();
    assert.notEqual(call.channel.pid, partial[0].channel.pid);
    call.answer('[7]');
  }
  for (const { envelope } of await Promise.all(replies))
    assert.deepEqual([envelope.data, envelope.meta.suspect], [[7], undefined]);
  assert.equal((await client.call('get_rows', { n: 2 })).outcome, 'hit');
  assert.equal(upstream.children.items.length, 2);
});

test("the old child's answer is suspect while the new one cannot start", async (t) => {
  let height = 1;
  const tools = { get_height: () => `${height}`, get_box: () => '1' };
  const upstream = await stdioUpstream(t, { tools });
  const proxy = await startProxy(t, {
    upstream,
    config: `[server]\nlog_level = debug\n[upstream]\nrestart_on = tip
[watch tip]\nendpoint = get_height\nevery = 20ms
[endpoint get_box]\nttl = 1h\ninvalidate_on = tip\n`,
  });
  await proxy.log.next('watch tip saw a change');
  upstream.down = true;
  height = 2;
  await proxy.log.next('watch tip saw a change');
  const { envelope } = await modernClient(proxy).call('get_box');
  assert.equal(envelope.data, 1);
  assert.match(envelope.meta.suspect, /being restarted/);
});

test('retries run one at a time, so only the call at fault is marked', async (t) => {
  const { upstream, client } = await startLogging(t);
  const replies = [1, 2, 3].map((n) => client.call('get_rows', { n }));
  const calls = [await upstream.held(), await upstream.held(), await upstream.held()];
  calls[0].channel.stderr(TROUBLE);
  for (const call of calls) call.answer('[]');
  for (let i = 0; i < calls.length; i++) {
    const call = await upstream.held();
    if (call.args.n === 1) call.channel.stderr(TROUBLE);
    call.answer('[]');
    await replies[call.args.n - 1];
  }
  const marks = (await Promise.all(replies)).map((r) => 'suspect' in r.envelope.meta);
  assert.deepEqual(marks, [true, false, false]);
});
