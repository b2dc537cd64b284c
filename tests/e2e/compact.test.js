// format = compact, through the frontends.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { blocksOf, expandTables, legacyClient, raw, restClient, runProxy, startProxy, stdioUpstream } from './support/index.js';

const COMPACT = { options: { format: 'compact' } };
const META = 'ergo-mcp-proxy/meta';

const parcels = Array.from({ length: 300 }, (_, n) => ({
  tracking_number: `P-${n}`,
  carrier: 'post',
  weight_in_grams: n * 7,
}));
const wrapped = { success: true, data: [1], meta: { endpoint: 'é😀\u007f' } };
const tools = { one: '[1]', parcels: JSON.stringify(parcels), wrapped: JSON.stringify(wrapped) };

test('the option', async (t) => {
  const upstream = await stdioUpstream(t, { readOnly: true, tools });
  const proxy = await startProxy(t, { upstream, args: ['--ttl', '1h'] });
  const client = await legacyClient(proxy);

  await t.test('there is one short copy, and the rest is in _meta', async () => {
    const full = (await client.call('one')).envelope.meta;
    const { result, outcome } = await client.call('one', {}, COMPACT);
    assert.deepEqual(blocksOf(result), [{ type: 'text', text: '{"success":true,"data":[1]}' }]);
    assert.deepEqual([result.structuredContent, outcome], [undefined, 'hit']);
    assert.deepEqual(Object.keys(result._meta[META]), Object.keys(full));
    assert.equal(result._meta[META].timestamp, full.timestamp);
  });

  await t.test('over REST the rest is in a header, and the ETag is another', async () => {
    const rest = restClient(proxy);
    const full = await rest.call('wrapped');
    const { text, headers } = await rest.call('wrapped', {}, { query: { _format: 'compact' } });
    assert.equal(text, '{"success":true,"data":[1]}');
    assert.deepEqual(JSON.parse(headers['envelope-meta']).upstream, wrapped.meta);
    assert.notEqual(headers.etag, full.headers.etag);
  });

  await t.test('pages stay compact, and expand to the original', async () => {
    const options = { format: 'compact', max_tokens: 600 };
    let { envelope } = await client.call('parcels', {}, { options });
    assert.match(envelope.meta.omitted[0].outline, /^array\(300\) of \{tracking_number:string/);
    assert.deepEqual(envelope.data.$columns[1], { carrier: 'post' });
    const all = expandTables(envelope.data);
    while (envelope.meta) {
      assert.deepEqual(Object.keys(envelope.meta), ['omitted']);
      const [{ cursor }] = envelope.meta.omitted;
      ({ envelope } = await client.call('proxy_read_more', { cursor }));
      all.push(...expandTables(envelope.data));
    }
    assert.equal(JSON.stringify(all), tools.parcels);
  });
});

test('normalize --format compact', async () => {
  const args = ['normalize', 'one', '-', '--format', 'Compact'];
  assert.equal((await runProxy(args, { input: '[1]' })).stdout, '{"success":true,"data":[1]}\n');
});

test('the flag and the endpoint key', async (t) => {
  const upstream = await stdioUpstream(t, { tools, readOnly: true });
  const config = '[endpoint one]\nformat = json\n';
  const args = ['--ttl', '1h', '--format', 'compact'];
  const proxy = await startProxy(t, { upstream, config, args });
  const [client, rest] = [await legacyClient(proxy), restClient(proxy)];

  await t.test('a stored table is served again, and gives the full envelope too', async () => {
    const miss = await client.call('parcels');
    await proxy.restart();
    const again = await legacyClient(proxy);
    const hit = await again.call('parcels');
    assert.deepEqual([hit.outcome, blocksOf(hit.result)], ['hit', miss.result.content]);
    assert.deepEqual(hit.result._meta[META], miss.result._meta[META]);
    assert.deepEqual(expandTables(hit.envelope.data), parcels);
    const { result } = await again.call('parcels', {}, { options: { format: 'json' } });
    assert.deepEqual([result.structuredContent.data, result._meta[META]], [parcels, undefined]);
    assert.equal(upstream.calls('parcels').length, 1);
  });

  await t.test("OpenAPI gives each endpoint its format's schema", async () => {
    const { paths, components } = (await rest.get('/openapi.json')).json;
    const schemaOf = (name) => {
      const { $ref } = paths[`/${name}`].post.responses[200].content['application/json'].schema;
      return components.schemas[$ref.split('/').at(-1)];
    };
    assert.deepEqual(schemaOf('one').required, ['success', 'meta']);
    assert.deepEqual(schemaOf('parcels').required, ['success']);
    assert.equal((await rest.call('one')).envelope.meta.endpoint, 'one');
  });
});

test('tables', async (t) => {
  const issues = Array.from({ length: 12 }, (_, n) => ({
    number: n,
    ...(n % 3 === 0 && { draft: n === 3 ? null : '-' }),
    user: n === 5 ? null : { login: `user${n}`, type: 'User', $columns: n },
    title: `Issue ${n}`,
    ...(n % 4 === 0 && { labels: [{ name: 'bug' }] }),
  }));
  const plain = JSON.stringify(issues).replace('"number":7', '"number":9223372036854775809');
  const upstream = await stdioUpstream(t, { tools: { list_issues: plain, save: 'saved' } });
  const client = await legacyClient(await startProxy(t, { upstream, defaults: true }));
  const { result, envelope } = await client.call('list_issues');
  const sent = async (args) => {
    await client.call('save', raw(args));
    return upstream.calls('save').at(-1).raw;
  };

  await t.test('rows with optional members and nested objects get one', () => {
    assert.deepEqual(envelope.data.$columns.slice(1, 3), [['draft', 'optional'], ['user', ['login', { type: 'User' }, '$columns']]]);
    assert.equal(JSON.stringify(expandTables(envelope.data)), JSON.stringify(JSON.parse(plain)));
  });

  await t.test('one that is copied into a call reaches the server as the plain array', async () => {
    const table = result.content[0].text.slice('{"success":true,"data":'.length, -1);
    assert.ok((await sent(`{"issues":${table},"n":1.0}`)).includes(`{"issues":${plain},"n":1.0}`));
  });

  await t.test('what only resembles one is sent as it is', async () => {
    const args = '{"a":{"$columns":["x","y"],"$rows":[[1]]},"b":{"$columns":["x"],"$rows":[[1]],"more":1}}';
    assert.ok((await sent(args)).includes(args));
  });

  await t.test('one that would expand without bound is refused', async () => {
    const calls = upstream.calls('save').length;
    const table = { $columns: [{ x: 'x'.repeat(50_000) }], $rows: Array(10_000).fill([]) };
    const reply = await client.call('save', { table });
    assert.match(reply.text, /tables among the arguments/);
    assert.equal(upstream.calls('save').length, calls);
  });
});
