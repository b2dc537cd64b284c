// The server that the real clients talk to, directly and through the proxy. It has each of TOOLS
// three times: plain_NAME answers in text, typed_NAME also has a closed output schema, and app_NAME
// also belongs to an MCP App. Results are written as text, so that no digit is rounded here.
import { createInterface } from 'node:readline';

const APP = 'ui://clients/app.html';
const NUMBER = { type: 'number' };
const closed = (properties) => ({ type: 'object', properties, required: Object.keys(properties), additionalProperties: false });
const BALANCE = closed({ balance: NUMBER });
const row = (id) => ({ id, owner: `owner-${id}-of-the-ledger`, amount: id * 7919 });

const seen = new Set();
const isFirst = (name) => !seen.has(name) && seen.add(name);

// `data` gives the answer as JSON text, throws for a failure, or gives nothing to hang.
const TOOLS = {
  digits: {
    schema: closed({ supply: NUMBER, price: NUMBER, fee: NUMBER }),
    data: () => '{"supply": 9223372036854775809, "price": 0.1234567890123456789012, "fee": 70.170043000}',
  },
  rows: {
    schema: closed({ rows: { type: 'array', items: closed({ id: NUMBER, owner: { type: 'string' }, amount: NUMBER }) } }),
    data: ({ count = 1000 }) => JSON.stringify({ rows: Array.from({ length: count }, (_, id) => row(id)) }),
  },
  balance: { schema: BALANCE, data: () => '{"balance": 4711}' },
  once: {
    schema: BALANCE,
    data(_, name) {
      if (isFirst(name)) return '{"balance": 4712}';
      throw new Error('HTTP error 503: the node is down');
    },
  },
  zero: { schema: BALANCE, data: () => '{"balance": 0}' },
  hang: { schema: BALANCE, data: () => undefined },
};

const listed = (kind, name) => ({
  name: `${kind}_${name}`,
  description: 'Reads the ledger.',
  inputSchema: { type: 'object', properties: name === 'rows' ? { count: NUMBER } : {} },
  annotations: { readOnlyHint: true },
  ...(kind !== 'plain' && { outputSchema: TOOLS[name].schema }),
  ...(kind === 'app' && { _meta: { ui: { resourceUri: APP } } }),
});

const WHERE = { name: 'get_surroundings', description: 'Reads how the server was started.', inputSchema: { type: 'object' }, annotations: { readOnlyHint: true } };
const content = (text) => `"content":${JSON.stringify([{ type: 'text', text }])}`;

function call({ name, arguments: args = {} }) {
  if (name === WHERE.name) return `{${content(JSON.stringify({ key: process.env.LEDGER_KEY, cwd: process.cwd(), args: process.argv.slice(2) }))}}`;
  const [kind, tool] = name.split('_');
  try {
    const data = TOOLS[tool].data(args, name);
    return data && `{${content(data)}${kind === 'plain' ? '' : `,"structuredContent":${data}`}}`;
  } catch (error) {
    return `{${content(error.message)},"isError":true}`;
  }
}

const METHODS = {
  initialize: ({ protocolVersion }) => ({ protocolVersion, capabilities: { tools: {}, resources: {} }, serverInfo: { name: 'ledger', version: '1' } }),
  ping: () => ({}),
  'tools/list': () => ({ tools: [WHERE, ...['plain', 'typed', 'app'].flatMap((kind) => Object.keys(TOOLS).map((name) => listed(kind, name)))] }),
  'resources/list': () => ({ resources: [] }),
  'resources/templates/list': () => ({ resourceTemplates: [] }),
  'resources/read': () => ({ contents: [{ uri: APP, mimeType: 'text/html;profile=mcp-app', text: '<p>Ledger</p>' }] }),
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined || method === undefined) continue;
  const reply = (member) => console.log(`{"jsonrpc":"2.0","id":${JSON.stringify(id)},${member}}`);
  if (method === 'tools/call') {
    const result = call(params);
    if (result) reply(`"result":${result}`);
  } else if (method in METHODS) {
    reply(`"result":${JSON.stringify(METHODS[method](params))}`);
  } else {
    reply('"error":{"code":-32601,"message":"Method not found"}');
  }
}
