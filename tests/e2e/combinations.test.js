// Where features meet: queries, budgets, formats, typed tools, attachments and the original.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { test } from 'node:test';
import {
  envelopeOf,
  modernClient,
  outcomeOf,
  raw,
  restClient,
  startProxy,
  stdioUpstream,
  textResult,
} from './support/index.js';
import { clientThroughProxy, KINDS, officialClient, officialServer } from './support/official.js';

const OMITTED = 'ergo-mcp-proxy/omitted';
const rows = Array.from({ length: 900 }, (_, id) => ({ id, weight: id * 3 }));
const log = rows.map(({ id }) => `step ${id} ${id === 800 ? 'jammed' : 'done'}`).join('\n');
const typedRows = textResult(JSON.stringify({ rows }), { structuredContent: { rows } });
const schemaOfRows = (additionalProperties) => ({
  outputSchema: {
    type: 'object',
    properties: { rows: { type: 'array' } },
    required: ['rows'],
    additionalProperties,
  },
});

const callWith = (client, name, options, args = {}) =>
  client.callTool({ name, arguments: args, _meta: { 'ergo-mcp-proxy/options': options } });

for (const kind of KINDS) {
  test(`a query on a typed tool is valid (${kind.era}, ${kind.transport})`, async (t) => {
    const [closed, open] = [schemaOfRows(false), schemaOfRows()];
    const upstream = await stdioUpstream(t, {
      tools: { closed: typedRows, open: typedRows, off: typedRows, roomy: typedRows },
      definitions: { closed, open, off: closed, roomy: closed },
    });
    const config = '[endpoint *]\nnormalize = auto\n[endpoint off]\nnormalize = off\n[endpoint roomy]\nmax_tokens = 90000';
    const client = await clientThroughProxy(t, { upstream, config }, kind);
    await client.allTools();
    const readOn = async (cursor) =>
      envelopeOf(await client.call('proxy_read_more', { cursor, max_tokens: 0 })).data;

    for (const name of ['closed', 'off']) {
      const result = await callWith(client, name, { query: 'length(rows)', format: 'compact' });
      assert.deepEqual(envelopeOf(result), { success: true, data: 900 });
      assert.deepEqual([result.isError, result.structuredContent], [false, { rows }]);
      const failure = await callWith(client, name, { query: 'sum(rows)' });
      assert.equal(envelopeOf(failure).error.details.kind, 'invalid-type');
    }

    const result = await callWith(client, 'roomy', { query: 'rows[*].id', max_tokens: 400 });
    const { data, meta } = envelopeOf(result);
    assert.deepEqual([...data, ...(await readOn(meta.omitted[0].cursor))], [...rows.keys()]);
    const [{ path, shown, cursor }] = result._meta[OMITTED];
    assert.deepEqual([path, shown], ['/rows', result.structuredContent.rows.length]);
    assert.deepEqual([...result.structuredContent.rows, ...(await readOn(cursor))], rows);

    const part = await callWith(client, 'closed', { max_tokens: 400 });
    assert.deepEqual([part.isError, part.structuredContent], [true, undefined]);
    assert.match(part.content[0].text, /^The tool succeeded/);
    const first = envelopeOf(part);
    assert.deepEqual([...first.data.rows, ...(await readOn(first.meta.omitted[0].cursor))], rows);

    const { structuredContent: cut } = await callWith(client, 'open', { max_tokens: 400 });
    assert.deepEqual([...cut.rows, ...(await readOn(cut._proxy_note.split(' ').at(-1)))], rows);
  });
}

for (const era of ['legacy', 'modern']) {
  test(`raw gives what an official server says (${era})`, async (t) => {
    const upstream = await officialServer(t, { era, transport: 'http' });
    const direct = await officialClient(t, upstream, { era });
    const proxy = await startProxy(t, { upstream, config: '[endpoint add]\nttl = 1m' });
    const client = await officialClient(t, proxy, { era });
    const args = { a: 0.1, b: 0.2 };
    const bare = ({ content, structuredContent, isError }) => [content, structuredContent, isError];

    await client.call('add', args);
    const added = await callWith(client, 'add', { format: 'raw' }, args);
    assert.deepEqual([bare(added), outcomeOf(added)], [bare(await direct.call('add', args)), 'hit']);
    const refused = await callWith(client, 'refuse', { format: 'raw' });
    assert.deepEqual(bare(refused), bare(await direct.call('refuse')));
    const { json } = await restClient(proxy).get('add', { ...args, _format: 'raw' });
    assert.deepEqual(bare(json), bare(added));
  });
}

test('one proxy with a budget', async (t) => {
  const file = (signature) =>
    Buffer.concat([Buffer.from(signature, 'latin1'), randomBytes(3000)]).toString('base64');
  const [png, pdf, noise] = [file('\x89PNG\r\n\x1a\n'), file('%PDF-1.7'), file('plain')];
  const image = { type: 'image', mimeType: 'image/png', data: png };
  const escaped = JSON.stringify({ content: [image], structuredContent: { png } });
  const upstream = await stdioUpstream(t, {
    tools: {
      rows: JSON.stringify({ rows }),
      read_file: log,
      resource: { content: [{ type: 'resource', resource: { uri: 'file:///log', text: log } }] },
      beside: textResult(log, { structuredContent: { steps: 900 } }),
      files: JSON.stringify({ shot: `data:image/png;base64,${png}`, report: pdf }),
      noise: JSON.stringify({ noise }),
      escaped: raw(escaped.replaceAll('+', '\\u002B')),
      paged: JSON.stringify({ success: true, data: [1], meta: { timestamp: 5, next_page: 2 } }),
    },
  });
  const config = '[endpoint *]\nttl = 1m\nwrites = off\nmax_tokens = 400\nnormalize = auto';
  const proxy = await startProxy(t, { upstream, config, args: ['--format', 'compact'] });
  const [client, rest] = [modernClient(proxy), restClient(proxy)];
  const envelope = async (name, args) => (await client.call(name, args)).envelope;

  await t.test('a query that does not parse gives its kind and position', async () => {
    const details = { kind: 'syntax', position: 4 };
    const { error } = await client.call('rows', {}, { options: { query: ' a[' } });
    assert.deepEqual([error.code, error.data], [-32602, details]);
    const reply = await rest.get('rows', { _query: ' a[' });
    assert.deepEqual([reply.status, reply.json.error.details], [400, details]);
    assert.equal((await rest.get('rows', { _query: '' })).json.error.details.kind, 'syntax');
    assert.equal(upstream.calls('rows').length, 0);
  });

  await t.test('pages of the same length have different ETags', async () => {
    const [{ cursor }] = (await envelope('rows')).meta.omitted;
    const page = (offset) => rest.get('proxy_read_more', { cursor, offset });
    const [a, b, again] = [await page(400), await page(401), await page(400)];
    assert.notEqual(a.headers.etag, b.headers.etag);
    assert.equal(a.headers.etag, again.headers.etag);
  });

  await t.test('a purge by key also removes the results of queries', async () => {
    const reply = await client.call('rows', {}, { options: { query: 'rows[*].id' } });
    const [{ cursor }] = reply.envelope.meta.omitted;
    assert.equal((await envelope('proxy_read_more', { cursor })).success, true);
    const purged = await proxy.cache('purge', '--key', reply.result._meta['ergo-mcp-proxy/key']);
    assert.equal(purged.stdout, 'Purged 1 entry\n');
    assert.equal((await envelope('proxy_read_more', { cursor })).error.code, 410);
  });

  await t.test('a cut file comes in the chosen format', async () => {
    assert.deepEqual(Object.keys((await envelope('read_file')).meta), ['omitted']);
  });

  await t.test('grep and offset reach text that is beside the data', async () => {
    const paths = { resource: 'meta.content[0].resource.text', beside: 'meta.text' };
    for (const [name, path] of Object.entries(paths)) {
      const { cursor } = (await envelope(name)).meta.omitted_meta[0];
      const textOf = async (tool, args) => (await client.call(tool, args)).result.content[1].text;
      const found = await textOf('proxy_query', { cursor, grep: 'jammed' });
      assert.equal(found, `${path}:801:step 800 jammed`);
      const end = await client.call('proxy_read_more', { cursor, offset: log.length - 20 });
      assert.equal(end.envelope.data ?? end.result.content[1].text, log.slice(-20));
    }
  });

  await t.test('over REST a file in base64 stays where it was', async () => {
    for (const outcome of ['miss', 'hit']) {
      const { json, headers } = await rest.get('files', { _max_tokens: 0 });
      assert.deepEqual(json, { success: true, data: JSON.parse(upstream.tools.files) });
      assert.ok(headers['cache-status'].includes(outcome));
    }
  });

  await t.test('a file in base64 becomes a block, and other base64 stays', async () => {
    const files = await client.call('files');
    assert.deepEqual(files.envelope.data, {
      shot: 'data:image/png;base64,[attachment 1]',
      report: '[attachment 2]',
    });
    assert.deepEqual(files.result.content[1], { ...image, _meta: { 'ergo-mcp-proxy/moved': true } });
    assert.equal(files.result.content[2].resource.blob, pdf);
    const { result, envelope: once } = await client.call('escaped');
    assert.deepEqual([once.data, result.content.slice(1)], [{ png: '[attachment 1]' }, [image]]);
    const whole = await client.call('noise', {}, { options: { max_tokens: 0 } });
    assert.deepEqual(whole.envelope.data, { noise });
  });

  await t.test("compact keeps the upstream's metadata if it says more than figures", async () => {
    assert.deepEqual((await envelope('paged')).meta, { upstream: { timestamp: 5, next_page: 2 } });
  });
});
