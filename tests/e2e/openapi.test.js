// /openapi.json, as a validator, a generated client and Open WebUI read it.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Validator } from '@seriousme/openapi-schema-validator';
import Ajv from 'ajv/dist/2020.js';
import { OpenAPIClientAxios } from 'openapi-client-axios';
import {
  eventually,
  httpUpstream,
  raw,
  SAMPLE,
  send,
  startProxy,
  stdioUpstream,
} from './support/index.js';

const fetchDocument = (proxy, headers) => send(proxy, { path: '/openapi.json', headers });
const operationIds = ({ paths }) => Object.values(paths).map(({ post }) => post.operationId);
const bodySchema = ({ paths }, path) =>
  paths[path].post.requestBody.content['application/json'].schema;

async function assertValid(document) {
  assert.deepEqual(await new Validator().validate(structuredClone(document)), { valid: true });
}

// The OpenAPI validator does not look inside schemas. Compiling one does, and follows its references.
const compile = ({ components }, schema) =>
  new Ajv({ strict: false, validateFormats: false }).compile({ ...schema, components });

test('a client that knows only the document can call a tool', async (t) => {
  const proxy = await startProxy(t, { upstream: SAMPLE, config: '[server]\napi_key = sesame' });
  const headers = { authorization: 'Bearer sesame' };
  const { json: document, text } = await fetchDocument(proxy, headers);
  await assertValid(document);
  assert.equal(operationIds(document).length, 7, 'both pages of the list');
  assert.match(document.paths['/rich_list'].post.description, /largest holders/);
  assert.deepEqual(Object.values(document.components.securitySchemes), [
    { type: 'http', scheme: 'bearer' },
  ]);
  assert.deepEqual(document.security, [{ key: [] }]);
  assert.doesNotMatch(text, /"_(max_tokens|model_type|format|refresh)"/);

  const client = await new OpenAPIClientAxios({
    definition: structuredClone(document),
    axiosConfigDefaults: { baseURL: proxy.url, headers, proxy: false, validateStatus: null },
  }).init();
  const answer = await client.rich_list(null, { limit: 2, delay_ms: 0 });
  assert.equal(answer.data.data.length, 2);
  const failure = await client.token_info(null, { token_id: 'none' });
  assert.equal(failure.status, 404);

  const { responses } = document.paths['/rich_list'].post;
  const isEnvelope = compile(document, responses[200].content['application/json'].schema);
  assert.deepEqual(
    [answer.data, failure.data, { data: 1 }].map((body) => isEnvelope(body)),
    [true, true, false],
  );
});

const withNode = (value) => ({
  type: 'object',
  properties: { root: { $ref: '#/$defs/Node' } },
  $defs: { Node: { type: 'object', properties: { value, next: { $ref: '#/$defs/Node' } } } },
});

const SCHEMAS = {
  'tree one': withNode({ type: 'integer' }),
  tree_one: withNode({ type: 'string' }),
  draft7: {
    $schema: 'http://json-schema.org/draft-07/schema#',
    type: 'object',
    properties: {
      a: { $ref: '#/definitions/a~1b%20c' },
      b: { $ref: '#/properties/a' },
      pair: { type: 'array', items: [{ type: 'integer' }, { $ref: '#/properties/pair/items/0' }] },
      self: { $ref: '#' },
      $defs: { type: 'integer', maximum: raw('18446744073709551617'), default: raw('1.10') },
    },
    definitions: { 'a/b c': { type: 'boolean' } },
  },
  broken: {
    type: 'dict',
    required: 'a',
    properties: {
      dangling: { $ref: '#/$defs/gone', description: 'kept' },
      remote: { $ref: 'other.json' },
      circle: { $ref: '#/properties/circle' },
      number: 5,
      any: true,
      deep: raw(`${'{"not":'.repeat(100)}{}${'}'.repeat(100)}`),
    },
  },
  Envelope: { type: 'object', properties: { self: { $ref: '#' } } },
  status: 'no schema',
  'a/{b}': undefined,
  secret: {},
};

test('schemas', async (t) => {
  const entries = Object.entries(SCHEMAS);
  const upstream = await stdioUpstream(t, {
    pageSize: 3,
    tools: Object.fromEntries(entries.map(([name]) => [name, '{}'])),
    definitions: Object.fromEntries(entries.map(([name, inputSchema]) => [name, { inputSchema }])),
  });
  const proxy = await startProxy(t, { upstream, config: '[endpoint secret]\nhide = on' });
  const { json: document, text } = await fetchDocument(proxy);
  const accepts = (path, value) => compile(document, bodySchema(document, path))(value);

  await t.test('each visible tool has one operation, at a path that calls it', async () => {
    await assertValid(document);
    assert.equal(document.security, undefined);
    assert.deepEqual(operationIds(document), Object.keys(SCHEMAS).slice(0, -1));
    for (const [path, { post }] of Object.entries(document.paths)) {
      assert.equal((await send(proxy, { path, body: {} })).json.meta.endpoint, post.operationId);
    }
  });

  await t.test('every reference ends in the name of a component', () => {
    const references = [...text.matchAll(/"\$ref":"(.*?)"/g)].map(([, target]) => target);
    assert.ok(references.length > 10);
    for (const target of references) {
      assert.ok(document.components.schemas[target.replace('#/components/schemas/', '')], target);
    }
  });

  await t.test('recursive definitions of one name stay apart', () => {
    const numbers = { root: { next: { next: { value: 1 } } } };
    assert.deepEqual(
      [accepts('/tree%20one', numbers), accepts('/tree_one', numbers)],
      [true, false],
    );
    assert.equal(bodySchema(document, '/tree_one').$defs, undefined);
    assert.equal(accepts('/Envelope', { self: { self: {} } }), true);
  });

  await t.test('an older draft keeps its meaning, and numbers keep their digits', () => {
    assert.equal(
      accepts('/draft7', { a: true, b: false, pair: [1, 2], self: { a: true }, $defs: 1 }),
      true,
    );
    for (const wrong of [
      { a: 1 },
      { b: 1 },
      { pair: [1, 'x'] },
      { self: { a: 1 } },
      { $defs: 'x' },
    ]) {
      assert.equal(accepts('/draft7', wrong), false, JSON.stringify(wrong));
    }
    assert.ok(text.includes('"maximum":18446744073709551617,"default":1.10'));
  });

  await t.test('a broken schema keeps what is sound', () => {
    assert.equal(accepts('/broken', { dangling: 1, remote: 1, circle: 1, number: 1 }), true);
    assert.deepEqual(bodySchema(document, '/broken').properties.dangling, { description: 'kept' });
    assert.deepEqual(bodySchema(document, '/broken').properties.any, {});
    assert.equal(document.paths['/tools/status'].post.requestBody, undefined);
  });

  await t.test('the document follows the list, however large', async () => {
    upstream.pageSize = Infinity;
    upstream.tools = { added: '{}' };
    upstream.definitions = { added: { description: 'x'.repeat(100_000) } };
    upstream.notify('notifications/tools/list_changed');
    await eventually(
      async () => operationIds((await fetchDocument(proxy)).json).join() === 'added',
    );
    assert.equal((await send(proxy, { path: '/added', body: {} })).status, 200);
    assert.equal((await send(proxy, { path: '/draft7', body: {} })).status, 404);
  });
});

test('each caller gets the document of its own list, and can call what is in it', async (t) => {
  const list = ({ headers }) => {
    const tool = { name: headers['x-tenant'] ?? 'public', inputSchema: { type: 'object' } };
    return { tools: [tool, tool] };
  };
  const upstream = await httpUpstream(t, {
    methods: { 'tools/list': list },
    tools: { ann: '{}', bob: '{}' },
  });
  const proxy = await startProxy(t, { upstream, config: '[upstream]\nforward_header = X-Tenant' });
  for (const name of ['ann', 'bob']) {
    const { json, text } = await fetchDocument(proxy, { 'x-tenant': name });
    assert.deepEqual(operationIds(json), [name]);
    assert.equal(text.match(/operationId/g).length, 1);
  }
  assert.equal(
    (await send(proxy, { path: '/ann', body: {}, headers: { 'x-tenant': 'ann' } })).status,
    200,
  );
});

test('without a list, the reply is a failure and no empty document', async (t) => {
  const upstream = await httpUpstream(t);
  await upstream.stop();
  const { status, json } = await fetchDocument(await startProxy(t, { upstream, ready: false }));
  assert.deepEqual([status, json.error.code], [503, 503]);
  assert.match(json.error.message, /tool list/);
});
