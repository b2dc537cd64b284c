// Keeps docs/envelope.md and the envelope's schema true, and tries proxy.conf.example's rules.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import Ajv from 'ajv/dist/2020.js';
import {
  modernClient,
  raw,
  repoPath,
  restClient,
  runProxy,
  startProxy,
  stdioUpstream,
  tempDir,
  textResult,
} from './support/index.js';

const read = (path) => readFileSync(repoPath(path), 'utf8');
const PAGE = read('docs/envelope.md');
const SCHEMA = JSON.parse(read('docs/envelope.schema.json'));

// An example on the page is a fence, a line that says what it "gives", and a fence of JSON.
const EXAMPLE = new RegExp(
  '^(?<fence>`{3,})(?<kind>\\w[\\w ]*)\\n(?<input>(?:(?!\\k<fence>).*\\n)*)\\k<fence>\\n\\n' +
    '(?:with status (?<status>\\d+) )?gives `(?<part>\\w+)`, in format `(?<format>\\w+)`:\\n\\n' +
    '```json\\n(?<output>[^`]*)```',
  'gm',
);
const examples = [...PAGE.matchAll(EXAMPLE)].map(({ groups }) => groups);
const isResult = ({ kind }) => kind === 'json result';

// Texts are compared, because JSON.parse() would round numbers and forget their spelling.
const compact = (json) => json.replace(/("(?:[^"\\]|\\.)*")|\s+/g, '$1');

// The schema lets later versions add members. Here each must be one that it names.
function closed(schema) {
  const copy = structuredClone(schema);
  const { meta, error } = copy.properties;
  for (const object of [copy, meta, error, meta.properties.omitted.items])
    object.additionalProperties = false;
  return copy;
}
const ajv = new Ajv({ strict: true });
const validate = ajv.compile(closed(SCHEMA));

function valid(text) {
  const envelope = JSON.parse(text);
  assert.ok(validate(envelope), `${ajv.errorsText(validate.errors)}\n${text}`);
  return envelope;
}

function assertGives(text, { part, format, output }) {
  assert.equal(valid(text).meta.format, format, text);
  const expected = `{"success":${part === 'data'},"${part}":${compact(output)}`;
  assert.equal(text.slice(0, text.lastIndexOf(',"meta":{"format"')), expected);
}

async function normalize(input, args = [], endpoint = 'tool') {
  const { status, stdout, stderr } = await runProxy(['normalize', endpoint, '-', ...args], {
    input,
  });
  assert.equal(status, 0, stderr);
  return stdout;
}

test('each example on the page is true', async () => {
  assert.equal(examples.length, PAGE.match(/gives `\w+`, in format/g).length);
  for (const example of examples.filter((each) => !isResult(each)))
    assertGives(await normalize(example.input.trimEnd(), [example.status ?? '200']), example);
});

test('each value in its table is typed as it says', async () => {
  const table = /^\| Value \| Becomes \|\n.*?\n\n/ms.exec(PAGE)[0];
  const rows = [...table.matchAll(/^\| `(.*)` \| `(.*)` \|$/gm)];
  assert.ok(rows.length > 10);
  assertGives(await normalize(rows.map(([, value], i) => `k${i}: ${value}`).join('\n')), {
    part: 'data',
    format: 'text',
    output: `{${rows.map(([, , json], i) => `"k${i}":${json}`)}}`,
  });
});

test('its MCP results give the same over MCP and REST', async (t) => {
  const results = examples.filter(isResult);
  const image = { type: 'image', data: 'AA==', mimeType: 'image/png' };
  const tools = {
    example: ({ args }) => raw(compact(results[args.index].input)),
    picture: { content: [image] },
    both: textResult('Sent.', { structuredContent: { success: true, data: 1, meta: { v: 2 } } }),
  };
  const proxy = await startProxy(t, { upstream: await stdioUpstream(t, { tools }) });
  const rest = restClient(proxy);
  for (const [index, example] of results.entries()) {
    const { result } = await modernClient(proxy).call('example', { index });
    assertGives(result.content[0].text, example);
    assertGives((await rest.call('example', { index })).text, example);
  }
  assert.deepEqual(valid((await rest.call('picture', {})).text).meta.content, [image]);
  const { data, meta } = valid((await rest.call('both', {})).text);
  assert.deepEqual([data, meta.upstream, meta.text], [1, { v: 2 }, 'Sent.']);
});

test('the schema covers cuts, and refuses what is no envelope', async () => {
  const long = Array.from({ length: 3000 }, (_, i) => i);
  const input = JSON.stringify({ success: true, data: long, meta: long });
  const cut = valid(await normalize(input, ['--max-tokens', '600']));
  assert.ok(cut.meta.omitted.length > 0 && cut.meta.omitted_meta.length > 0);

  const error = { code: 404, message: '' };
  for (const change of [{ data: undefined }, { error }, { success: false }, { meta: {} }])
    assert.ok(!validate({ ...cut, ...change }), JSON.stringify(change));
});

test("an endpoint's settings choose the rules", async (t) => {
  const file = join(tempDir(t), 'proxy.conf');
  writeFileSync(
    file,
    `[endpoint file]\nnormalize = wrap\ndetect_errors = off
     [endpoint lookup]\nerror_match = (?i)^nothing\\b
     error_match = ^(No order(*:404)|Sold(*:410)|Odd(*:200)|Other(*:name))`,
  );
  const through = async (endpoint, input) => valid(await normalize(input, ['-c', file], endpoint));
  assert.deepEqual((await through('file', '{"error": 1}\r\n')).data, { _text: '{"error": 1}\r\n' });
  assert.deepEqual((await through('lookup', 'Nothing.')).error, { code: 502, message: 'Nothing.' });
  assert.equal((await through('other', 'Nothing.')).success, true);
  for (const [text, code] of Object.entries({ 'No order': 404, Sold: 410, Odd: 502, Other: 502 }))
    assert.equal((await through('lookup', text)).error.code, code, text);
});

test("the example configuration sees Ergo's hidden failures, and not their look-alikes", async () => {
  const cases = [
    ['get_box', { id: 'Unknown', value: 0 }, { id: 'ab', assets: [{ id: 'Unknown' }] }],
    ['get_token_stats', { analysis: { error: 'none' } }, { name: '"analysis": {"error": "x"}' }],
    ['openwebui_entity_tool', { text: 'Error in step 2' }, { text: 'Entity: Error Labs' }],
    ['get_address_book', { note: 'Only fallback data.' }, { items: [{ name: 'fallback data' }] }],
    ['get_block_by_height', 'No block found at 9', 'Memo: No block found'],
  ];
  const args = ['-c', repoPath('proxy.conf.example'), '--format', 'json'];
  for (const [tool, ...answers] of cases) {
    const texts = await Promise.all(answers.map((a) => normalize(JSON.stringify(a), args, tool)));
    const successes = texts.map((text) => valid(text).success);
    assert.deepEqual(successes, [false, true], tool);
  }
  const absent = {
    get_box: { id: 'Unknown' },
    get_token_holders: { holders: [], analysis: { error: 'No holders found' } },
    get_histogram_token_stats: { error: 'No holders found', bins: [] },
  };
  for (const [tool, answer] of Object.entries(absent))
    assert.equal(valid(await normalize(JSON.stringify(answer), args, tool)).error.code, 404, tool);
});
