// Cut, cached, stale and suspect reach the model, whatever its client makes of a result.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { getEncoding } from 'js-tiktoken';
import ranks from 'js-tiktoken/ranks/o200k_base';
import { HABITS } from './support/habits.js';
import {
  eventually,
  HOLD,
  legacyClient,
  modernClient,
  restClient,
  startProxy,
  stdioUpstream,
  tempDir,
  textResult,
} from './support/index.js';
import { ranksFile } from './support/ranks.js';

const o200k = getEncoding('o200k_base');
const tokens = (text) => o200k.encode(text).length;

const closed = (properties) => ({ type: 'object', properties, additionalProperties: false });
const ROW = closed({ id: { type: 'integer' }, name: { type: 'string' } });
const DATA = closed({ balance: { type: 'integer' }, rows: { type: 'array', items: ROW } });
const APP = { ui: { resourceUri: 'ui://chart' } };
const SHOWS_APPS = { extensions: { 'io.modelcontextprotocol/ui': {} } };
const KINDS = {
  get_plain: {},
  get_typed: { outputSchema: DATA },
  get_by_ref: { outputSchema: { type: 'object', $ref: '#/$defs/data', $defs: { data: DATA } } },
  get_by_pointer: { outputSchema: { type: 'object', $ref: '#/$defs/a~1%3Cb%3E/anyOf/0', $defs: { 'a/<b>': { anyOf: [DATA] } } } },
  get_app: { outputSchema: DATA, _meta: APP },
};

const rowsOf = (count) => Array.from({ length: count }, (_, id) => ({ id, name: `row ${id * 7}` }));

// Each kind of tool answers with `server.data`, or else with `server.answer`.
async function serve(t, config, data) {
  const server = { data };
  const answer = ({ name }) => {
    const more = name === 'get_plain' ? {} : { structuredContent: server.data };
    return server.answer ?? textResult(JSON.stringify(server.data, null, 2), more);
  };
  const tools = Object.fromEntries(Object.keys(KINDS).map((name) => [name, answer]));
  const upstream = await stdioUpstream(t, { tools: { ...tools, set_x: '{}' }, definitions: KINDS });
  const proxy = await startProxy(t, { upstream, config, defaults: true });
  const client = modernClient(proxy);
  const listed = Object.fromEntries((await client.listTools()).map((tool) => [tool.name, tool]));
  const views = (name, result) => Object.values(HABITS).map((show) => show(result, listed[name]));
  return { server, proxy, client, listed, views };
}

test('a hit gives its age in under 20 tokens, and is otherwise the miss', async (t) => {
  const { proxy, client, views } = await serve(t, '[endpoint get_*]\nttl = 1h', { balance: 100 });
  for (const name of Object.keys(KINDS)) {
    const miss = (await client.call(name)).result;
    for (const text of views(name, miss)) assert.doesNotMatch(text, /cached/i);
    for (const caller of [client, await legacyClient(proxy)]) {
      const hit = (await caller.call(name)).result;
      for (const text of views(name, hit)) assert.match(text, /Cached \d+s ago.*_refresh/);
      const { _proxy_note: note = '', ...structured } = hit.structuredContent ?? {};
      assert.deepEqual(hit.content.slice(0, -1), miss.content);
      assert.deepEqual(structured, miss.structuredContent ?? {});
      assert.ok(tokens(hit.content.at(-1).text) + tokens(note) <= 20);
    }
  }
  const call = async (format) => (await client.call('get_plain', {}, { options: { format } })).result;
  assert.match((await call('markdown')).content[1].text, /Cached/);
  for (const format of ['json', 'raw']) assert.equal((await call(format)).content.length, 1);
  await eventually(async () => /Cached [1-9]s ago/.test((await call()).content[1].text));
});

test('the note finds its place in any result', async (t) => {
  const results = {
    get_empty: { content: [], structuredContent: {} },
    get_bare: { structuredContent: { a: 1 } },
    get_list: { structuredContent: [1], content: [{ type: 'text', text: '[1]' }], more: 1 },
    get_null: { content: [{ type: 'text', text: 'a' }], structuredContent: null },
  };
  const definitions = Object.fromEntries(Object.keys(results).map((name) => [name, { _meta: APP }]));
  const upstream = await stdioUpstream(t, { tools: results, definitions });
  const proxy = await startProxy(t, { upstream, config: '[endpoint get_*]\nttl = 1h', defaults: true });
  const client = await legacyClient(proxy);
  const expected = { get_empty: {}, get_bare: { a: 1 }, get_list: { result: [1] } };
  for (const [name, { content = [] }] of Object.entries(results)) {
    await client.call(name);
    const { result } = await client.call(name);
    const note = result.content.pop().text.slice(1, -1);
    assert.deepEqual(result.content, content);
    assert.deepEqual(result.structuredContent, expected[name] && { _proxy_note: note, ...expected[name] });
  }
});

test('an entry that a watch vouches for has no note', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { get_tip: '{"n":1}', height: '7' } });
  const config = `[watch chain]\nendpoint = height\nevery = 1h
    [endpoint get_tip]\nttl = 1h\ninvalidate_on = chain`;
  const proxy = await startProxy(t, { upstream, config, defaults: true });
  const client = modernClient(proxy);
  await client.call('get_tip');
  await proxy.stored();
  const { outcome, result } = await client.call('get_tip');
  assert.deepEqual([outcome, result.content.length], ['hit', 1]);
});

test('a stale answer says so with its age, in every format', async (t) => {
  const config = '[endpoint get_*]\nttl = 1ms\nstale_if_error = 1h';
  const { server, proxy, client, views } = await serve(t, config, { balance: 100 });
  for (const name of Object.keys(KINDS)) await client.call(name);
  await proxy.stored();
  server.answer = textResult('Error: the service is unavailable', { isError: true });
  for (const name of Object.keys(KINDS)) {
    for (const format of ['compact', 'json', 'markdown']) {
      const { result } = await client.call(name, {}, { options: { format } });
      for (const text of views(name, result))
        assert.match(text, /stale.*(\d+ ?s ago|"age_seconds":\d+)/is);
    }
    const { result } = await client.call(name, {}, { options: { format: 'raw' } });
    assert.ok(result._meta['ergo-mcp-proxy/age-seconds'] >= 0);
  }
  const rest = restClient(proxy);
  await eventually(async () => (await rest.call('get_typed')).envelope.meta.age_seconds > 0);
});

test('a suspect answer says so', async (t) => {
  const config = '[endpoint get_*]\nno_cache_match = "balance": 0';
  const { client, views } = await serve(t, config, { balance: 0 });
  for (const name of Object.keys(KINDS))
    for (const text of views(name, (await client.call(name)).result))
      assert.match(text, /may be empty or incomplete/);
});

test('a cut comes before its data, and its cursor reads the rest', async (t) => {
  const rows = rowsOf(3000);
  const config = '[endpoint get_*]\nttl = 1h\nmax_tokens = 2000';
  const { client, views } = await serve(t, config, { balance: 1, rows });
  for (const name of Object.keys(KINDS)) {
    for (const outcome of ['miss', 'hit']) {
      const reply = await client.call(name);
      assert.deepEqual([reply.outcome, reply.result.isError], [outcome, false]);
      assert.equal(reply.envelope.meta.token_estimate, undefined, 'it is compact');
      for (const text of views(name, reply.result)) {
        assert.ok(tokens(text) < 2300, `${tokens(text)} tokens`);
        assert.equal(/Cached/.test(text), outcome === 'hit');
        const [, cursor] = /cursor[":\s]+([\w-]+)/.exec(text.slice(0, text.indexOf('row 0')));
        const shown = text.match(/row \d+/g).length;
        const page = (await client.call('proxy_read_more', { cursor })).result;
        assert.equal(page.structuredContent, undefined);
        assert.equal(/row \d+/.exec(page.content[0].text)[0], rows[shown].name);
      }
    }
  }
});

test('a cut and its notes are within the budget together', async (t) => {
  const file = join(tempDir(t), 'ranks');
  writeFileSync(file, ranksFile(ranks));
  const config = `[tokens]\nmodel_type = gpt-4o\no200k_file = ${file}
    [endpoint get_*]\nttl = 1h\nstale_if_error = 1h\nmax_tokens = 500`;
  const { server, proxy, client, views } = await serve(t, config, { rows: rowsOf(3000) });
  const names = ['get_plain', 'get_typed'];
  async function check(note, refresh) {
    for (const name of names)
      for (const format of ['compact', 'markdown'])
        for (const max_tokens of [500, 503, 506]) {
          const { result } = await client.call(name, {}, { options: { format, max_tokens, refresh } });
          for (const text of views(name, result)) {
            assert.match(text, note);
            assert.ok(tokens(text) <= max_tokens, `${name} in ${format}: ${tokens(text)} of ${max_tokens}`);
          }
        }
  }
  for (const name of names) await client.call(name);
  await proxy.stored();
  await check(/Cached/, false);
  server.answer = textResult('Error: the service is unavailable', { isError: true });
  await check(/stale/i, true);
});

test("a call's own budget sends no part of structuredContent that cannot say so", async (t) => {
  const { client, views } = await serve(t, '', { rows: rowsOf(3000) });
  for (const format of ['compact', 'json']) {
    const { result } = await client.call('get_typed', {}, { options: { format, max_tokens: 400, model_type: 'gpt-4o' } });
    assert.equal(result.structuredContent, undefined);
    for (const text of views('get_typed', result)) assert.match(text, /^The tool succeeded.*cursor.*row 0/s);
    const { token_estimate } = result._meta['ergo-mcp-proxy/meta'] ?? JSON.parse(result.content[1].text).meta;
    assert.ok(token_estimate + tokens(result.content[0].text) <= 400);
  }
});

test('a page or a query says if its answer has been invalidated since', async (t) => {
  for (const ttl of ['ttl = 1h', '']) {
    const config = `[endpoint get_*]\n${ttl}\nmax_tokens = 300\n[endpoint set_x]\ninvalidates = get_*`;
    const { client } = await serve(t, config, { rows: rowsOf(500) });
    const metaOf = async (name, args) => (await client.call(name, args)).envelope.meta ?? {};
    const { cursor } = (await metaOf('get_plain')).omitted[0];
    const selected = (await metaOf('proxy_query', { cursor, query: 'rows[*].name' })).omitted[0];
    const marks = async () => [
      (await metaOf('proxy_read_more', { cursor })).invalidated,
      (await metaOf('proxy_query', { cursor, query: 'length(rows)' })).invalidated,
      (await metaOf('proxy_read_more', { cursor: selected.cursor })).invalidated,
    ];
    assert.deepEqual(await marks(), [undefined, undefined, undefined]);
    await client.call('set_x');
    assert.deepEqual(await marks(), [true, true, true]);
  }
});

test('the pages of what a write answered are never called invalidated', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { set_all: JSON.stringify(rowsOf(500)) } });
  const config = '[endpoint *]\nmax_tokens = 300\n[endpoint get_*]\nttl = 1h';
  const client = modernClient(await startProxy(t, { upstream, config, defaults: true }));
  const { cursor } = (await client.call('set_all')).envelope.meta.omitted[0];
  await client.call('set_all');
  const { meta } = (await client.call('proxy_read_more', { cursor })).envelope;
  assert.deepEqual(Object.keys(meta), ['omitted']);
});

test("the proxy's own failure on a typed tool is readable", async (t) => {
  const { server, client, views } = await serve(t, '[endpoint *]\ntimeout = 50ms', {});
  server.answer = HOLD;
  for (const name of Object.keys(KINDS)) {
    const { result } = await client.call(name);
    assert.equal(result.isError, true);
    for (const text of views(name, result)) assert.match(text, /504.*(timeout|answer)/s);
  }
});

test("only a client that shows apps gets an app's structuredContent past the budget", async (t) => {
  const data = { rows: rowsOf(3000) };
  const { proxy, client } = await serve(t, '[endpoint *]\nmax_tokens = 2000', data);
  const host = modernClient(proxy, { capabilities: SHOWS_APPS });
  assert.deepEqual((await host.call('get_app')).result.structuredContent, data);
  for (const reply of [await client.call('get_app'), await host.call('get_typed')])
    assert.ok(reply.result.structuredContent.rows.length < 300);
});

test('a tool that can get no note keeps its schema', async (t) => {
  const { listed } = await serve(t, '', {});
  for (const [name, { outputSchema }] of Object.entries(KINDS))
    assert.deepEqual(listed[name].outputSchema, outputSchema);
});

test('a text that only repeats structuredContent loses its white space', async (t) => {
  const data = { balance: 1, rows: rowsOf(2) };
  const { server, client } = await serve(t, '', data);
  const textOf = async () => (await client.call('get_typed')).result.content[0].text;
  assert.equal(await textOf(), JSON.stringify(data));
  server.answer = textResult('{ "balance": 2 }', { structuredContent: data });
  assert.equal(await textOf(), '{ "balance": 2 }');
});

test('a text that is kept whole goes as a block of its own, for at most 8 tokens', async (t) => {
  const text = Array.from({ length: 400 }, (_, n) => `- button "Row ${n}" [ref=e${n}]:\n  - é\n`).join('');
  const upstream = await stdioUpstream(t, { tools: { get_page: text } });
  const config = '[endpoint get_page]\nnormalize = wrap';
  const client = modernClient(await startProxy(t, { upstream, config, defaults: true }));
  const { content } = (await client.call('get_page')).result;
  assert.deepEqual([content.length, content[1].text], [2, text]);
  assert.ok(tokens(content[0].text) <= 8);

  let reply = await client.call('get_page', {}, { options: { max_tokens: 1000 } });
  let read = reply.result.content[1].text;
  for (let cursor; (cursor = reply.envelope.meta?.omitted?.[0].cursor); ) {
    const found = await client.call('proxy_query', { cursor, grep: 'Row 399' });
    assert.match(found.result.content[1].text, /button "Row 399"/);
    reply = await client.call('proxy_read_more', { cursor });
    read += reply.result.content[1].text;
  }
  assert.equal(read, text);
});

test('so do texts among JSON, images and annotations, and a long error', async (t) => {
  const page = Array.from({ length: 60 }, (_, n) => `- button "Row ${n}" [ref=e${n}]:\n  - é\n`).join('');
  const text = (text, more) => ({ type: 'text', text, ...more });
  const image = { type: 'image', data: 'aGVsbG8=', mimeType: 'image/png' };
  const contents = {
    get_mixed: [text('{"a":[1.50]}'), text(page), text('7')],
    get_captions: [image, text(page), image, image, text('one'), text('two')],
    get_marked: [text(page, { annotations: { priority: 1 } }), text('[1]', { _meta: { a: 1 } })],
    get_resource: [{ type: 'resource', resource: { uri: 'a:b', text: page } }, text('there')],
  };
  const tools = Object.fromEntries(Object.entries(contents).map(([name, content]) => [name, { content }]));
  const trace = `It "broke":\n${page}done`;
  const upstream = await stdioUpstream(t, { tools: { ...tools, get_trace: textResult(trace, { isError: true }), set_x: '{}' } });
  const client = modernClient(await startProxy(t, { upstream, defaults: true }));
  for (const [name, content] of Object.entries(contents))
    assert.deepEqual((await client.call(name)).result.content, [text('{"success":true}'), ...content]);

  const { envelope, result } = await client.call('get_trace');
  assert.deepEqual([envelope.error.message, result.content[1].text, result.isError], ['It "broke":', trace, true]);
  assert.equal((await client.call('get_trace', {}, { options: { format: 'json' } })).envelope.error.message, trace);
});

test('a text of many pages opens with a preview, and later pages fill the budget', async (t) => {
  const linesOf = (length) => Array.from({ length }, (_, n) => `step ${n} went on\n`).join('');
  const upstream = await stdioUpstream(t, { tools: { get_long: linesOf(9000), get_short: linesOf(1500) } });
  const config = '[endpoint *]\nnormalize = wrap\nmax_tokens = 4000';
  const client = modernClient(await startProxy(t, { upstream, config, defaults: true }));
  const shown = ({ result }) => result.content[1].text;
  const first = await client.call('get_long');
  const next = await client.call('proxy_read_more', { cursor: first.envelope.meta.omitted[0].cursor });
  assert.ok(linesOf(9000).startsWith(shown(first) + shown(next)));
  assert.ok(tokens(shown(first)) > 700 && tokens(shown(first)) < 1100);
  for (const reply of [next, await client.call('get_short')]) assert.ok(tokens(shown(reply)) > 3000);
});

test('a schema gains room for a note from suspect_log, and one without room is not cached', async (t) => {
  const upstream = await stdioUpstream(t, {
    era: 'modern',
    tools: { get_list: textResult('[1]', { structuredContent: [1] }), send_row: '{}' },
    definitions: { get_list: { outputSchema: { type: 'array' } }, send_row: { outputSchema: ROW } },
  });
  const config = '[upstream]\nsuspect_log = ERROR\n[endpoint *]\nttl = 1h';
  const client = modernClient(await startProxy(t, { upstream, config, defaults: true }));
  assert.ok((await client.listTools())[1].outputSchema.properties._proxy_note);
  for (let i = 0; i < 2; i++) assert.equal((await client.call('get_list')).outcome, 'bypass');
});
