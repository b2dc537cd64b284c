// With no flags: which answers stay exact, what is no failure, and what is neither open nor cached.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import {
  legacyClient,
  modernClient,
  restClient,
  runProxy,
  SAMPLE,
  startProxy,
  stdioUpstream,
  tempDir,
} from './support/index.js';

const echo = ({ args }) => args.text;
const start = async (t, options, more) =>
  startProxy(t, { upstream: await stdioUpstream(t, options), defaults: true, ...more });
const dataOf = async (proxy, name, text) =>
  JSON.parse((await restClient(proxy).call(name, { text })).text);

const REPORT = '# Queue\n\n- **Depth**: 3\n';
const JSON_TEXT = '{ "a": 1.10 }\n';
const DOCUMENTS = [
  '\uFEFF# Plan\r\n\r\nShip it soon.\r\n\r\n| Week No. | Task |\r\n|--|--|\r\n| 1 | a |\r\n',
  '## Setup\nThe service reads its key from the vault\nOwner: ops\n',
  'Restarting:\n1. Stop the service\n2. Start it again\n',
  '1. **Stop**: ask it to drain.\n2. **Start**: run the script.\n',
  '# Today\n- [ ] milk\n- [x] eggs\n',
];

test('a server that only reads: documents stay exact, reports and JSON become data', async (t) => {
  const proxy = await start(t, { tools: { page: echo } });
  for (const text of DOCUMENTS)
    assert.deepEqual((await dataOf(proxy, 'page', text)).data, { _text: text });
  assert.deepEqual((await dataOf(proxy, 'page', REPORT)).data, { _title: 'Queue', depth: 3 });
  assert.deepEqual((await dataOf(proxy, 'page', JSON_TEXT)).data, { a: 1.1 });
});

test('once a server lists a tool that writes, all text but JSON stays exact', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { page: echo, save_page: 'ok' } });
  const proxy = await startProxy(t, { upstream, defaults: true });
  for (const text of [REPORT, 'Depth: 3', ' \n'])
    assert.deepEqual((await dataOf(proxy, 'page', text)).data, { _text: text });
  assert.deepEqual((await dataOf(proxy, 'page', JSON_TEXT)).data, { a: 1.1 });
  assert.equal((await dataOf(proxy, 'page', 'Error: page not found')).error.code, 404);

  await proxy.reload('[endpoint save_page]\nwrites = off');
  assert.deepEqual((await dataOf(proxy, 'page', 'Depth: 3')).data, { depth: 3 });
});

test('what a tool read from a file, or a command printed, arrives as it was sent', async (t) => {
  const takes = (name) => ({ inputSchema: { type: 'object', properties: { [name]: {} } } });
  const definitions = {
    show: takes('path'),
    act: takes('command'),
    sandbox: { description: 'Runs Python code.' },
    bash: {},
  };
  const tools = Object.fromEntries(Object.keys(definitions).map((name) => [name, echo]));
  const client = modernClient(await start(t, { tools, definitions }));
  for (const name of Object.keys(tools)) {
    for (const text of [JSON_TEXT, REPORT, 'Error: expected']) {
      const { result } = await client.call(name, { text });
      assert.deepEqual([result.content, !result.isError], [[{ type: 'text', text }], true], name);
    }
  }
});

test('ids, versions and names keep their spelling', async (t) => {
  const proxy = await start(t, { tools: { page: echo } });
  const text = 'Version: 1.10\nMessage ID: 1234567890123456789\nPython: 3.10\nCount: 3\nFee: 2.50';
  assert.deepEqual((await dataOf(proxy, 'page', text)).data, {
    version: '1.10',
    message_id: '1234567890123456789',
    python: '3.10',
    count: 3,
    fee: 2.5,
  });
  const table = '| Tweet |\n|--|\n| 9007199254740993 |';
  assert.deepEqual((await dataOf(proxy, 'page', table)).data._table, [{ tweet: '9007199254740993' }]);
  for (const names of ['README: ASCII text', 'Makefile: script', 'Ann: admin\nBob: admin'])
    assert.deepEqual((await dataOf(proxy, 'page', names)).data, { _text: names });
});

test('a record of a failure is a success, and neither it nor a refusal is stored', async (t) => {
  const proxy = await start(t, { tools: { get: echo } }, { args: ['--ttl', '1h'] });
  const twice = async (text) => {
    await dataOf(proxy, 'get', text);
    const reply = await restClient(proxy).call('get', { text });
    return `${reply.status} ${/; hit/.test(reply.headers['cache-status']) ? 'hit' : 'miss'}`;
  };
  for (const [text, expected] of [
    ['{"id":7,"name":"nightly","state":"finished","error":"timeout after 30s"}', '200 miss'],
    ['{"monitor":"checkout","status":"error","since":"09:00","checks":14}', '200 miss'],
    ['{"test":"login","suite":"web","seconds":3,"success":false}', '200 miss'],
    ['{"id":7,"status":"failed","error":"timeout"}', '200 miss'],
    ['{"type":"about:blank","title":"Slow down","status":429}', '429 miss'],
    ['{"rows":[1,2],"error":"one shard is late"}', '200 miss'],
    ['{"error":"no holders","token":"a","limit":5,"holders":[]}', '502 miss'],
    ['{"status":429,"message":"Too Many Requests"}', '429 miss'],
    ['{"object":"error","status":503,"message":"Down for now"}', '503 miss'],
    ['{"detail":"Not authenticated"}', '200 miss'],
    ['missing required parameter: project', '200 miss'],
    ['The index is being rebuilt. Please try again in a few minutes.', '200 miss'],
    ['{"id":7,"error":"timeout after 30s"}', '200 miss'],
    ['{"build":812,"success":false,"error":"tests failed","branch":"main"}', '200 miss'],
    ['{"error":"no such order","id":7}', '502 miss'],
    ['{"errorCode":429,"errorMessage":"Slow"}', '429 miss'],
    ['{"Status":"503","Message":"Down"}', '503 miss'],
    ['{"code":"over_capacity","message":"Full"}', '200 miss'],
    ['{"exception":"NullPointer"}', '200 miss'],
    ['{"answer":"You have used all your credits"}', '200 miss'],
    ["Your plan doesn't include exports.", '200 miss'],
    ['The index is still building.', '200 miss'],
    ['Sign in first.', '200 miss'],
    ['No project selected', '200 miss'],
    ['<html>\n<head>\n<title>502 Bad Gateway</title>\n</head>\n<body>\n</body>\n</html>', '200 miss'],
    ['You have 3 unread messages.', '200 hit'],
    ['{"found":false,"message":"Address not found"}', '200 hit'],
    ['{"errors":0,"checked":12}', '200 hit'],
    ['Missing: 3\nRequired: 12', '200 hit'],
    ['{"status":200,"message":"OK"}', '200 hit'],
  ])
    assert.equal(await twice(text), expected, text);
});

test('a catch-all caches only what is known to read, and names the rest once', async (t) => {
  const annotated = (annotations) => ({ annotations });
  const definitions = {
    weather: annotated({ readOnlyHint: true, destructiveHint: true }),
    select_page: annotated({ readOnlyHint: true }),
    get_share: annotated({ destructiveHint: false }),
  };
  const names = ['get_a', 'tip_jar', 'wait_for', 'get_time', ...Object.keys(definitions)];
  const tools = Object.fromEntries(names.map((name) => [name, '1']));
  const proxy = await start(t, { tools, definitions }, { args: ['--ttl', '1h'] });
  const client = modernClient(proxy);
  const seen = {};
  for (const name of names.slice(1)) {
    await client.call('get_a');
    await client.call(name);
    seen[name] = `${(await client.call(name)).outcome} ${(await client.call('get_a')).outcome}`;
  }
  assert.deepEqual(seen, {
    tip_jar: 'bypass miss',
    wait_for: 'bypass miss',
    get_time: 'bypass hit',
    weather: 'hit hit',
    select_page: 'bypass miss',
    get_share: 'bypass miss',
  });
  await client.listTools();
  const advice = proxy.log.items.filter((line) => line.includes('[endpoint tip_jar select_page]'));
  assert.equal(advice.length, 1);
});

test('beyond loopback the proxy needs a key, or the word that it needs none', async (t) => {
  const home = tempDir(t);
  const run = (config, ...args) => {
    writeFileSync(join(home, 'proxy.conf'), `[server]\nlisten = 0.0.0.0:0\n${config}`);
    return runProxy(['-c', '~/proxy.conf', ...args], { env: { HOME: home } });
  };
  for (const args of [['check'], SAMPLE.args]) {
    const { status, stderr } = await run('', ...args);
    assert.equal(status, 2, stderr);
    assert.match(stderr, /beyond loopback.*api_key.*anonymous = on/);
    assert.doesNotMatch(stderr, /listening on/);
  }
  for (const config of ['anonymous = on # a demo', 'api_key = k', '[client a]\napi_key = k'])
    assert.equal((await run(config, 'check')).status, 0, config);
  for (const [host, status] of [['[::]', 2], ['0', 2], ['localhost', 0], ['[::1]', 0]]) {
    writeFileSync(join(home, 'host.conf'), `[server]\nlisten = ${host}:0\n[endpoint a]\nttl = 5m# a block`);
    assert.equal((await runProxy(['check', '-c', join(home, 'host.conf')])).status, status, host);
  }
});

test('the last tool of a long list counts for the first', async (t) => {
  const names = [...Array.from({ length: 300 }, (_, i) => `get_${i}`), 'delete_all'];
  const each = (value) => Object.fromEntries(names.map((name) => [name, value]));
  const proxy = await start(t, { tools: each(echo), definitions: each({ description: 'Words. '.repeat(200) }) });
  assert.deepEqual((await dataOf(proxy, 'get_0', REPORT)).data, { _text: REPORT });
  assert.deepEqual((await modernClient(proxy).listTools()).map(({ name }) => name), names);
});

test('allow covers resources and prompts', async (t) => {
  const [OPEN, SECRET] = ['file:///docs/a', 'file:///secret'];
  const methods = {
    'resources/list': { resources: [OPEN, SECRET].map((uri) => ({ uri, name: 'n' })) },
    'resources/templates/list': {
      resourceTemplates: ['file:///docs/{a}', 'db://{b}'].map((uriTemplate) => ({ uriTemplate })),
    },
    'prompts/list': { prompts: [{ name: 'greet' }, { name: 'say' }] },
    'resources/read': { contents: [] },
    'resources/subscribe': {},
    'prompts/get': { messages: [] },
    'completion/complete': { completion: { values: [] } },
    'vendor/dump': {},
  };
  const capabilities = { tools: {}, resources: { subscribe: true }, prompts: {}, completions: {} };
  const upstream = await stdioUpstream(t, { tools: { say: '1' }, methods, capabilities });
  const config = `[client a]\napi_key = a\nallow = say resource:file:///docs/* prompt:greet
    [client b]\napi_key = b\nallow = say r*`;
  const proxy = await startProxy(t, { upstream, config });
  const as = (key) => ({ headers: { authorization: `Bearer ${key}` } });
  const [a, b] = [await legacyClient(proxy, as('a')), modernClient(proxy, as('b'))];

  for (const method of ['resources/list', 'resources/templates/list', 'prompts/list']) {
    const [[member, all]] = Object.entries(methods[method]);
    assert.deepEqual((await a.request(method)).result[member], all.slice(0, 1));
    assert.deepEqual((await b.request(method)).result[member], []);
  }
  const argument = { name: 'x', value: '' };
  for (const [method, allowed, ...refused] of [
    ['resources/read', { uri: OPEN }, { uri: SECRET }, { uri: 'file:///docs/%2e./secret' }],
    ['resources/subscribe', { uri: OPEN }, { uri: SECRET }, { uri: OPEN, URI: SECRET }],
    ['prompts/get', { name: 'greet' }, { name: 'say' }],
    [
      'completion/complete',
      { ref: { type: 'ref/prompt', name: 'greet' }, argument },
      { ref: { type: 'ref/resource', uri: 'db://{b}' }, argument },
    ],
  ]) {
    assert.ok((await a.request(method, allowed)).result, method);
    assert.ok((await b.request(method, allowed)).error, method);
    for (const params of refused) assert.equal((await a.request(method, params)).error.code, -32602);
    assert.equal(upstream.received.items.filter((m) => m.method === method).length, 1, method);
  }
  const stream = a.listen();
  await stream.head;
  for (const uri of [SECRET, OPEN]) upstream.notify('notifications/resources/updated', { uri });
  assert.equal((await stream.events.next()).params.uri, OPEN);

  assert.ok((await a.request('vendor/dump')).error);
  const listen = { notifications: { resourceSubscriptions: [OPEN] } };
  assert.equal((await b.request('subscriptions/listen', listen)).error.code, -32602);
});
