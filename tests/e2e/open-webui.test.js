// What Open WebUI's model reads, through the address that is made for it.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { Validator } from '@seriousme/openapi-schema-validator';
import { Tiktoken } from 'js-tiktoken/lite';
import o200k from 'js-tiktoken/ranks/o200k_base';
import { modernClient, send, startProxy, stdioUpstream, tempDir } from './support/index.js';
import { openWebUi } from './support/open-webui.js';
import { ranksFile } from './support/ranks.js';

const KEY = 'open-sesame';
const DIGITS = '{"amount":18446744073709551617,"rate":0.12345678901234567890123,"fee":1.50}';
const ROWS = JSON.stringify(Array.from({ length: 500 }, (_, id) => ({ id, memo: `"${id}"\n\\`, at: [id / 8] })));
const image = (n) => ({ type: 'image', mimeType: 'image/png', data: Buffer.alloc(50_000, n).toString('base64') });
const uriOf = ({ mimeType, data }) => `data:${mimeType};base64,${data}`;
const text = (string) => ({ type: 'text', text: string });

test('Open WebUI', async (t) => {
  const upstream = await stdioUpstream(t, {
    tools: { get_digits: DIGITS, get_rows: ROWS, get_numbers: `[${Array(5000).fill(1)}]`, get_any: '', get_balance: '{"balance":100}', status: '1', get_html: '<p>hi', get_typed: '' },
    definitions: { get_typed: { inputSchema: { type: 'object', properties: { n: {} } }, outputSchema: { type: 'object', properties: { rows: { type: 'array' } } } } },
  });
  const ranks = join(tempDir(t), 'ranks');
  writeFileSync(ranks, ranksFile(o200k));
  const config = `[server]\napi_key = ${KEY}
    [tokens]\nmodel_type = gpt-4o\no200k_file = ${ranks}
    [endpoint get_*]\nmax_tokens = 2000
    [endpoint get_digits]\nttl = 1h\npath = /open-webui/mine
    [endpoint get_balance]\nttl = 1ms\nstale_if_error = 1h\nno_cache_match = "balance":0
    [endpoint get_typed get_numbers]\nttl = 1h
    [endpoint get_html]\nnormalize = wrap
    [page hello]\nendpoint = get_html\nhtml = _text`;
  const proxy = await startProxy(t, { upstream, config, defaults: true });
  const headers = { authorization: `Bearer ${KEY}` };
  const [chat, oldChat] = await Promise.all(
    [false, true].map((isOld) => openWebUi(`${proxy.url}/open-webui`, { key: KEY, isOld })),
  );
  const encoder = new Tiktoken(o200k);
  const shown = (answer, client = chat) => {
    upstream.tools.get_any = answer;
    return client.call('get_any');
  };

  await t.test('has a valid document, which needs the key and reaches every tool and page', async () => {
    assert.deepEqual(await new Validator().validate(structuredClone(chat.document)), { valid: true });
    assert.deepEqual(chat.document.servers, [{ url: '/open-webui' }]);
    for (const path of ['/open-webui/openapi.json', '/open-webui/get_digits'])
      assert.equal((await send(proxy, { path })).status, 401);
    assert.match((await chat.call('status')).text, /\b1\b/);
    assert.match((await chat.call('hello')).embeds[0], /<p>hi/);
  });

  await t.test('reads every digit, and shares its entry with REST, which is as it was', async () => {
    assert.equal((await chat.call('get_digits')).text, `{"success":true,"data":${DIGITS}}`);
    for (const path of ['/get_digits', '/open-webui/mine']) {
      const reply = await send(proxy, { path, headers });
      assert.match(reply.headers['cache-status'], /; hit/);
      assert.equal(reply.json.meta.endpoint, 'get_digits');
    }
  });

  await t.test('reads what an MCP client does, notes included', async () => {
    const { result } = await modernClient(proxy, { headers }).call('get_digits');
    const withoutAge = (string) => string.replace(/\b\d{1,3}\b/g, 'N');
    assert.equal(
      withoutAge((await chat.call('get_digits')).text),
      withoutAge(result.content.map((block) => block.text).join('\n')),
    );

    assert.match((await chat.call('get_digits')).text, /Cached \d+s ago/);

    await chat.call('get_balance');
    await proxy.stored(headers);
    upstream.tools.get_balance = 'Error: no node';
    assert.match((await chat.call('get_balance')).text, /stale.*100|100.*stale/s);
    await send(proxy, { method: 'DELETE', path: '/-/cache?endpoint=get_balance', headers });
    upstream.tools.get_balance = '{"balance":0}';
    assert.match((await chat.call('get_balance')).text, /suspect/);
  });

  await t.test('is shown no more than the budget, and can read on', async () => {
    const first = (await chat.call('get_rows')).text;
    const next = (await chat.call('proxy_read_more', { cursor: JSON.parse(first).meta.omitted[0].cursor })).text;
    for (const page of [first, next]) {
      assert.ok(JSON.parse(page).success);
      assert.ok(encoder.encode(page).length <= 2000);
    }
    await chat.call('get_numbers');
    const hit = (await chat.call('get_numbers')).text;
    assert.match(hit, /Cached/);
    assert.ok(encoder.encode(hit).length <= 2000, 'with the note of a hit');
    const beside = (await shown({ content: [text(ROWS), image(0)] })).text;
    assert.match(beside, /cursor/);
    assert.ok(encoder.encode(beside).length <= 2000, 'beside an image, where the text is quoted');
  });

  await t.test('gets the notes and the budget also of a tool that keeps its own results', async () => {
    upstream.tools.get_typed = { content: [text(`{"rows":${ROWS}}`), image(0)], structuredContent: { rows: JSON.parse(ROWS) } };
    const replies = [await chat.call('get_typed'), await chat.call('get_typed')];
    for (const { text: read, files } of replies) {
      assert.match(read, /cursor/);
      assert.ok(encoder.encode(read).length <= 2000);
      assert.equal(files.length, 1);
    }
    assert.match(replies[1].text, /cached/i);
  });

  await t.test("reads a typed tool's data once, also where its text is only a summary", async () => {
    const picture = image(0);
    const cases = [
      [[text('Found 2')], { rows: [1, 2] }, '{"rows":[1,2]}\nFound 2'],
      [[text('{"rows":[1,2]}')], { rows: [1, 2] }, '{"rows":[1,2]}'],
      [[text('a "file"')], { content: 'a "file"' }, 'a "file"'],
      [[text('out')], { stdout: 'out', code: 1 }, '{"stdout":"out","code":1}'],
    ];
    for (const [n, [content, structuredContent, expected]] of cases.entries()) {
      upstream.tools.get_typed = { content, structuredContent };
      assert.equal((await chat.call('get_typed', { n })).text, expected);
      assert.equal((await chat.call('get_typed', { n })).text.replace(/\n\[Cached [^\n]*$/, ''), expected);
    }
    upstream.tools.get_typed = { content: [picture], structuredContent: { content: [picture] } };
    const reply = await chat.call('get_typed', { n: -1 });
    assert.deepEqual([reply.files, reply.text.length < 300], [[uriOf(picture)], true]);
  });

  await t.test('takes each image out of the text, in every version', async () => {
    const images = [1, 2, 3].map(image);
    for (const client of [chat, oldChat]) {
      const reply = await shown({ content: [text('a chart'), ...images] }, client);
      assert.deepEqual(reply.files, images.map(uriOf));
      assert.match(reply.text, /a chart/);
      assert.ok(reply.text.length < 250, reply.text);
    }
  });

  await t.test('loses no other kind of block', async () => {
    await proxy.reload(`${config}\n[endpoint get_any]\nnormalize = off`);
    const audio = { type: 'audio', mimeType: 'audio/wav', data: 'AAAA' };
    const reply = await shown({
      content: [
        text('data: first'),
        audio,
        { type: 'resource', resource: { uri: 'file:///a.txt', text: 'its "text"' } },
        { type: 'resource', resource: { uri: 'file:///b.bin', blob: 'BBBB' } },
        { type: 'resource_link', uri: 'file:///c', name: 'c' },
      ],
    });
    assert.deepEqual(reply.files, [uriOf(audio), 'data:application/octet-stream;base64,BBBB']);
    assert.match(JSON.parse(reply.text).results[0], /data: first.*a\.txt\nits "text".*b\.bin.*file:\/\/\/c/s);
    assert.match((await shown({ content: [], structuredContent: { n: 7 } })).text, /"n":7/);
  });

  await t.test('reads a failure as it was sent', async () => {
    assert.match((await shown((call) => call.fail(-32000, 'out of order'))).text, /^\{.*"out of order"/);
    assert.equal((await shown({ content: [text('no node')], isError: true })).text, 'Error:\nno node');
    upstream.tools.status = 'Error: no node';
    assert.match((await chat.call('status')).text, /^\{"success":false,.*no node/);
  });
});
