// Long text: its cuts, lines, grep and the JSON within it.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { legacyClient, startProxy, stdioUpstream } from './support/index.js';

const LINES = Array.from({ length: 900 }, (_, n) => `step ${n + 1}: said "é\\n" and ${n === 611 ? 'FAILED' : 'went on'}\r\n`);
const rows = Array.from({ length: 2000 }, (_, id) => ({ id, name: `row ${id}` }));
const tools = {
  read_log_file: LINES.join(''),
  read_json_file: JSON.stringify({ rows }).replace('"id":1500', '"id":9223372036854775809'),
  read_lines_file: rows.map((row) => JSON.stringify(row)).join('\n'),
  list_rows: JSON.stringify(rows),
};

test('text under a budget', async (t) => {
  const upstream = await stdioUpstream(t, { tools });
  const config = '[endpoint *]\nmax_tokens = 700\n[endpoint read_*]\nnormalize = wrap\n';
  const client = await legacyClient(await startProxy(t, { upstream, config }));
  const cutOf = async (name) => (await client.call(name)).envelope.meta.omitted[0];
  const more = async (args) => (await client.call('proxy_read_more', args)).envelope;
  const ask = async (args) => (await client.call('proxy_query', args)).envelope;

  await t.test('the cursor comes before the data, in every format', async () => {
    for (const format of ['json', 'compact', 'markdown']) {
      const { result } = await client.call('list_rows', {}, { options: { format } });
      assert.match(result.content[0].text, /^(?:(?!row 0).)*cursor.*row 0/s);
    }
  });

  await t.test('each page is whole lines, and says which', async () => {
    let { data, meta } = (await client.call('read_log_file')).envelope;
    for (let next = 1, text = data._text; next <= LINES.length; text = data) {
      const [first, last, total] = (meta.omitted?.[0].lines ?? meta.lines).match(/\d+/g).map(Number);
      assert.deepEqual([first, total, text], [next, LINES.length, LINES.slice(first - 1, last).join('')]);
      next = last + 1;
      if (meta.omitted) ({ data, meta } = await more({ cursor: meta.omitted[0].cursor }));
    }
  });

  await t.test('a hit of grep can be followed', async () => {
    const { cursor } = await cutOf('read_log_file');
    assert.match((await ask({ cursor, grep: 'FAILED' })).data, /^_text:612:step 612/);
    for (const lines of [3, 2]) {
      const { data, meta } = await more({ cursor, line: 611, lines });
      assert.equal(data, LINES.slice(610, 610 + lines).join(''));
      assert.equal(meta.omitted[0].lines, `611-${610 + lines} of 900`);
    }
  });

  await t.test('grep counts all matching lines, also of a result that is cut', async () => {
    const { meta } = await ask({ cursor: (await cutOf('read_log_file')).cursor, grep: 'went on' });
    assert.deepEqual([meta.matched_lines, meta.is_truncated], [899, true]);
  });

  await t.test('grep shows a window of a one-line file, with an offset to read on from', async () => {
    const { cursor } = await cutOf('read_json_file');
    const { data } = await ask({ cursor, grep: 'row 1234"' });
    const [, offset, window] = /^_text:1:\[offset (\d+)\] …(.{100}row 1234".{100})…$/.exec(data);
    assert.ok((await more({ cursor, offset: Number(offset) })).data.startsWith(window));
  });

  await t.test('a place that does not exist is refused with the reason', async () => {
    const [text, array] = [await cutOf('read_log_file'), await cutOf('list_rows')];
    for (const [{ cursor }, args, reason] of [
      [text, { line: 901 }, /line 901 is past the end: this text has 900/],
      [text, { line: 0 }, /count from 1/],
      [text, { line: 2, offset: 2 }, /either "offset" or "line"/],
      [array, { line: 2 }, /the cursor of a text/],
    ]) {
      const { error } = await more({ cursor, ...args });
      assert.equal(error.code, 400);
      assert.match(error.message, reason);
    }
  });

  await t.test('a text that is JSON says so, and can be asked exactly', async () => {
    const { cursor, outline, query } = await cutOf('read_json_file');
    assert.match(outline, / of JSON: \{rows:array\(2000\) of \{id:number,name:string\(5-8\)\}\}$/);
    assert.deepEqual((await ask({ cursor, query })).data, rows[0]);
    const { result } = await client.call('proxy_query', { cursor, query: 'from_json(_text).rows[1500].id' });
    assert.match(result.content[0].text, /"data":9223372036854775809,/);
  });

  await t.test('so can JSON Lines', async () => {
    const { cursor, outline } = await cutOf('read_lines_file');
    assert.match(outline, / in 2000 lines of JSON Lines: array\(2000\) of /);
    assert.equal((await ask({ cursor, query: 'from_json(_text)[-1].name' })).data, 'row 1999');
  });
});

test('in compact, text goes unescaped in a block of its own', async (t) => {
  const diff = JSON.stringify({ files: 1, diff: tools.read_log_file });
  const annotated = { content: [{ type: 'text', text: 'a "b"\n', annotations: { priority: 1 } }] };
  const upstream = await stdioUpstream(t, { tools: { ...tools, get_diff: diff, read_note_file: annotated } });
  const client = await legacyClient(await startProxy(t, { upstream, defaults: true, config: '[endpoint read_*]\nnormalize = wrap\n' }));
  const options = { max_tokens: 700 };
  const textsOf = ({ result }) => result.content.map(({ text }) => text);

  async function restOf({ envelope }) {
    if (!envelope.meta.omitted) return '';
    const page = await client.call('proxy_read_more', { cursor: envelope.meta.omitted[0].cursor });
    return textsOf(page)[1] + (await restOf(page));
  }

  await t.test('whole, after a minimal envelope', async () => {
    assert.deepEqual(textsOf(await client.call('read_log_file')), ['{"success":true}', tools.read_log_file]);
    const { result } = await client.call('read_note_file');
    assert.deepEqual([result.content[0].text, result.content[1]], ['{"success":true}', annotated.content[0]]);
  });

  await t.test('in pages, and as the result of grep', async () => {
    const first = await client.call('read_log_file', {}, { options });
    assert.equal(textsOf(first)[1] + (await restOf(first)), tools.read_log_file);
    const hits = await client.call('proxy_query', { cursor: first.envelope.meta.omitted[0].cursor, grep: 'FAILED' });
    assert.deepEqual(textsOf(hits), ['{"success":true,"meta":{"matched_lines":1}}', `_text:612:${LINES[611].trim()}`]);
  });

  await t.test('as do the later pages of a text within data', async () => {
    const first = await client.call('get_diff', {}, { options });
    assert.equal(first.envelope.data.diff + (await restOf(first)), tools.read_log_file);
  });
});
