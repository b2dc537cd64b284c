// normalize = auto, and tools that return files, with both releases of the filesystem server.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { realpathSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import {
  blocksOf,
  envelopeOf,
  modernClient,
  nodeUpstream,
  outcomeOf,
  repoPath,
  restClient,
  runProxy,
  startProxy,
  stdioUpstream,
  tempDir,
  textResult,
} from './support/index.js';
import { officialClient } from './support/official.js';

const RELEASES = { typed: '@modelcontextprotocol/server-filesystem', text: 'filesystem-text' };
const AUTO = ['--normalize', 'auto', '--ttl', '1m'];
const LIKE_FAILURES = { 'note.txt': 'Unable to reproduce on main.', 'theme.json': '{"error":"#d32f2f"}' };
const FILES = {
  'users.yml': 'users:\n  - name: a\n  - name: b\n    admin: true\n',
  'README.md': '\ufeff# Title\r\n\r\n- **Size:** 1,000 MB\r\n',
  'reply.json': '{ "success": true,\n  "data": [1.50] }\n',
  'quoted.json': '"Name: a"',
  empty: '',
  blank: ' \n',
};
const LONG = Array.from({ length: 2000 }, (_, i) => `line ${i}: "é" 😀\n`).join('');

async function serveFiles(t, release, options) {
  const dir = realpathSync(tempDir(t));
  const image = randomBytes(50_000);
  const files = { ...FILES, ...LIKE_FAILURES, long: LONG, 'a.png': image };
  for (const [name, bytes] of Object.entries(files)) writeFileSync(join(dir, name), bytes);
  const server = repoPath(`tests/node_modules/${RELEASES[release]}/dist/index.js`);
  const proxy = await startProxy(t, { upstream: nodeUpstream(server, dir), ...options });
  const client = await officialClient(t, proxy);
  const tools = await client.allTools(); // from now on the SDK validates against outputSchema
  const read = (name, tool = 'read_text_file') => client.call(tool, { path: join(dir, name) });
  return { dir, proxy, client, tools, read, image: image.toString('base64') };
}

async function readRest(client, omitted) {
  let rest = '';
  for (let cursor = omitted[0].cursor; cursor; ) {
    const page = envelopeOf(await client.call('proxy_read_more', { cursor }));
    rest += page.data;
    cursor = page.meta.omitted?.[0].cursor;
  }
  return rest;
}

for (const release of Object.keys(RELEASES)) {
  const textOf = (data) => (release === 'typed' ? data.content : data._text);

  test(`auto gives every file exactly (${release})`, async (t) => {
    const { dir, proxy, tools, read } = await serveFiles(t, release, { args: AUTO });
    const { outputSchema } = tools.find(({ name }) => name === 'read_text_file');
    assert.equal(outputSchema !== undefined, release === 'typed');
    for (const [name, text] of Object.entries({ ...FILES, ...LIKE_FAILURES })) {
      const [first, second] = [await read(name), await read(name)];
      for (const result of [first, second]) {
        assert.deepEqual([blocksOf(result), result.isError], [[{ type: 'text', text }], undefined]);
      }
      const isDoubtful = release === 'text' && name in LIKE_FAILURES;
      assert.equal(outcomeOf(second), isDoubtful ? 'miss' : 'hit', name);
      const rest = await restClient(proxy).call('read_text_file', { path: join(dir, name) });
      assert.equal(textOf(rest.envelope.data), text);
    }
    const listing = await read('.', 'list_directory');
    assert.equal(envelopeOf(listing)?.success, release === 'text' ? true : undefined);
  });

  test(`auto holds a file to its budget, with a cursor (${release})`, async (t) => {
    const config = '[endpoint *]\nmax_tokens = 2000';
    const { client, read, image } = await serveFiles(t, release, { args: AUTO, config });
    for (const outcome of ['miss', 'hit']) {
      const results = await Promise.all([read('long'), read('long'), read('long')]);
      assert.ok(results.map(outcomeOf).includes(outcome));
      for (const result of results) {
        const { data, meta } = envelopeOf(result);
        assert.ok(!result.isError && meta.token_estimate <= 2000);
        const { _proxy_note: note = '', content } = result.structuredContent ?? {};
        assert.equal(content, release === 'typed' ? data.content : undefined);
        assert.equal(note.endsWith(`the cursor ${meta.omitted[0].cursor}`), release === 'typed');
        assert.equal(textOf(data) + (await readRest(client, meta.omitted)), LONG);
      }
      assert.equal((await read('users.yml')).content[0].text, FILES['users.yml']);
      const content = blocksOf(await read('a.png', 'read_media_file'));
      assert.deepEqual(content, [{ type: 'image', data: image, mimeType: 'image/png' }]);
    }
  });

  test(`the envelope says a file once, and takes none for a failure (${release})`, async (t) => {
    const { read, image } = await serveFiles(t, release, {});
    for (const name of Object.keys(LIKE_FAILURES)) {
      const { success, meta } = envelopeOf(await read(name));
      assert.deepEqual([success, meta.text], [true, undefined]);
    }
    const { content } = await read('a.png', 'read_media_file');
    assert.ok(content[0].text.length < 500);
    assert.equal(content[1].data, image);
    assert.equal(envelopeOf(await read('missing')).error.code, 404);
    assert.equal(envelopeOf(await read('../outside')).error.code, 403);
  });
}

const object = (properties, more) => ({
  type: 'object',
  properties,
  required: Object.keys(properties),
  additionalProperties: false,
  ...more,
});

test('a cut result stays valid for a client that validates', async (t) => {
  const row = object({ note: { type: 'string' }, id: { type: 'string', pattern: '^r\\d+$' } });
  const rows = Array.from({ length: 200 }, (_, i) => ({ note: 'word '.repeat(300), id: `r${i}` }));
  const result = textResult(JSON.stringify({ rows }), { structuredContent: { rows } });
  const schema = (minItems) => ({ outputSchema: object({ rows: { type: 'array', items: row, minItems } }) });
  const upstream = await stdioUpstream(t, {
    tools: { some: result, all: result },
    definitions: { some: schema(5), all: schema(200) },
  });
  const config = '[endpoint *]\nnormalize = auto\nmax_tokens = 600';
  const proxy = await startProxy(t, { upstream, config });
  for (const era of ['legacy', 'modern']) {
    const client = await officialClient(t, proxy, { era });
    await client.allTools();
    const some = await client.call('some');
    assert.ok(!some.isError && JSON.stringify(some.structuredContent).length < 4000);

    const all = await client.call('all');
    assert.deepEqual([all.isError, all.structuredContent], [true, undefined]);
    assert.match(all.content[0].text, /succeeded/);
    assert.ok(envelopeOf(all).meta.omitted[0].cursor);
  }

  const call = (max_tokens) => modernClient(proxy).call('some', {}, { options: { max_tokens } });
  assert.deepEqual((await call(0)).result.structuredContent, { rows });
  const refused = await call(5);
  assert.deepEqual([refused.envelope.error.code, refused.result.structuredContent], [400, undefined]);
});

test('auto changes only typed tools and file readers, and keeps the entries of others', async (t) => {
  const upstream = await stdioUpstream(t, {
    readOnly: true,
    tools: {
      plain: 'Height: 7',
      wrapped: textResult('Height: 7', { structuredContent: { result: 'Height: 7' } }),
      typed: textResult('7', { structuredContent: { error: 'none at all' } }),
    },
    definitions: {
      wrapped: { outputSchema: object({ result: { type: 'string' } }) },
      typed: { outputSchema: object({ error: { type: 'string' } }) },
    },
  });
  const proxy = await startProxy(t, { upstream, args: ['--ttl', '1m'] });
  const client = modernClient(proxy);
  for (const name of ['plain', 'wrapped', 'typed'])
    assert.equal((await client.call(name)).envelope.success, true);

  await proxy.restart({ args: AUTO });
  const withSchema = (await client.listTools()).filter((tool) => tool.outputSchema);
  assert.deepEqual(withSchema.map(({ name }) => name), ['typed']);
  for (const name of ['plain', 'wrapped']) {
    const { outcome, envelope } = await client.call(name);
    assert.deepEqual([outcome, envelope.data], ['hit', { height: 7 }]);
  }
  const { result } = await client.call('typed', {}, { options: { max_tokens: 20 } });
  assert.deepEqual(result.structuredContent, { error: 'none at all' });
});

test('the record of a failed job is served, but not stored', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { get_job: '{"status":"running"}' } });
  const config = '[endpoint get_job]\nttl = 1m\nstale_if_error = 1h';
  const client = modernClient(await startProxy(t, { upstream, config }));
  await client.call('get_job', { id: 1 });
  upstream.tools.get_job = '{"status":"failed"}';
  const refreshed = await client.call('get_job', { id: 1 }, { options: { refresh: true } });
  assert.deepEqual(refreshed.envelope.data, { status: 'failed' });
  for (let i = 0; i < 2; i++) {
    const { outcome, envelope } = await client.call('get_job', { id: 2 });
    assert.deepEqual([outcome, envelope.data], ['miss', { status: 'failed' }]);
  }
});

test('--normalize names its values when it is given another', async () => {
  const { status, stderr } = await runProxy(['--normalize', 'maybe', '--', 'true']);
  assert.equal(status, 2);
  assert.match(stderr, /--normalize.*maybe.*auto/);
});
