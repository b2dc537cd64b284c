// The tool list as a model pays for it: smaller, with the same meaning, and with `_refresh`.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import Ajv from 'ajv/dist/2020.js';
import { modernClient, startProxy, stdioUpstream } from './support/index.js';

const DRAFT_7 = 'http://json-schema.org/draft-07/schema#';
const closed = (properties, more) => ({
  type: 'object',
  properties,
  additionalProperties: false,
  ...more,
});

async function listed(t, definitions, config = '') {
  const tools = Object.fromEntries(Object.keys(definitions).map((name) => [name, '1']));
  const upstream = await stdioUpstream(t, { tools, definitions });
  const client = modernClient(await startProxy(t, { upstream, config, defaults: true }));
  const list = await client.listTools();
  assert.equal(JSON.stringify(await client.listTools()), JSON.stringify(list));
  return Object.fromEntries(list.map(({ name, ...tool }) => [name, tool]));
}

const PYTHON = {
  description: '\n    Finds a token.\n    \n    Args:\n        title: its name\n    ',
  inputSchema: {
    title: 'findArguments',
    type: 'object',
    properties: {
      token_id: { title: 'Token Id', type: 'string' },
      title: { title: 'Its name', default: { title: 'Title' } },
      owner: { anyOf: [{ $ref: '#/$defs/Owner' }, { type: 'null' }], title: 'Owner' },
    },
    required: [],
    $defs: { Owner: { title: 'Owner', properties: { maxAge: { title: 'Maxage' } } } },
  },
};

test('only what changes no meaning is left out', async (t) => {
  const tuple = closed({ pair: { items: [{ type: 'string' }] } }, { $schema: DRAFT_7 });
  const nested = { description: 'Modes:\n    - fast\n    - slow', inputSchema: tuple };
  const plain = { inputSchema: closed({ a: { type: 'string' } }, { $schema: DRAFT_7 }) };
  const tools = await listed(
    t,
    { python: PYTHON, off: PYTHON, nested, plain },
    '[endpoint off]\nnormalize = off',
  );
  assert.deepEqual(tools, {
    python: {
      description: 'Finds a token.\n\nArgs:\n    title: its name',
      inputSchema: {
        type: 'object',
        properties: {
          token_id: { type: 'string' },
          title: PYTHON.inputSchema.properties.title,
          owner: { anyOf: PYTHON.inputSchema.properties.owner.anyOf },
        },
        $defs: { Owner: { properties: { maxAge: {} } } },
      },
    },
    off: PYTHON,
    nested,
    plain: { inputSchema: closed({ a: { type: 'string' } }) },
  });
});

test('each cached tool accepts _refresh, however its schema is closed', async (t) => {
  const a = closed({ a: { type: 'number' } }, { required: ['a'] });
  const schemas = {
    get_closed: a,
    get_either: { type: 'object', oneOf: [a, closed({ c: {} }, { required: ['c'] })] },
    get_referred: { type: 'object', $ref: '#/$defs/A', $defs: { A: a } },
    get_named: { type: 'object', propertyNames: { enum: ['a'] } },
  };
  const own = closed({ _refresh: { type: 'string' } });
  const all = Object.entries({ ...schemas, get_own: own, set_a: a });
  const definitions = Object.fromEntries(all.map(([name, inputSchema]) => [name, { inputSchema }]));
  const tools = await listed(t, definitions, '[endpoint *]\nttl = 1m');
  for (const name of Object.keys(schemas)) {
    const accepts = new Ajv({ strict: false }).compile(tools[name].inputSchema);
    const tried = [{ a: 1 }, { a: 1, _refresh: true }, { a: 1, _refresh: 1 }, { a: 1, b: 1 }];
    assert.deepEqual(tried.map((each) => accepts(each)), [true, true, false, false], name);
  }
  assert.deepEqual([tools.get_own.inputSchema, tools.set_a.inputSchema], [own, a]);
});
