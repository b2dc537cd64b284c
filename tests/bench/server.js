// The benchmark's MCP server. It does as little as it can, to leave the cores to others.
//
//   stored, large, live   {key, rows, format} → a document. They differ only in the proxy's rules
//   height                a constant, for the watch
//   tally                 {documents, polls}: how often the others have been called
import { documentParts } from './document.js';

const TOOLS = ['stored', 'large', 'live', 'height', 'tally'];
const tally = { documents: 0, polls: 0 };

const escaped = (text) => JSON.stringify(text).slice(1, -1);
const bodies = new Map();

function documentChunks({ key, rows, format }) {
  const { head, body } = documentParts(format);
  const shape = `${format} ${rows}`;
  if (!bodies.has(shape)) bodies.set(shape, Buffer.from(escaped(body(rows))));
  return [escaped(head(key)), bodies.get(shape)];
}

function textChunks({ name, arguments: args }) {
  if (name === 'tally') return [escaped(JSON.stringify(tally))];
  tally[name === 'height' ? 'polls' : 'documents']++;
  return name === 'height' ? [escaped('{"blockHeight":1510699}')] : documentChunks(args);
}

const results = {
  initialize: {
    protocolVersion: '2025-11-25',
    capabilities: { tools: {} },
    serverInfo: { name: 'bench', version: '1.0.0' },
  },
  ping: {},
  'tools/list': { tools: TOOLS.map((name) => ({ name, inputSchema: { type: 'object' } })) },
};

function outcomeChunks(method, params) {
  if (method === 'tools/call') {
    return ['"result":{"content":[{"type":"text","text":"', ...textChunks(params), '"}]}'];
  }
  return method in results
    ? [`"result":${JSON.stringify(results[method])}`]
    : ['"error":{"code":-32601,"message":"Method not found"}'];
}

// The line that answers a message, in pieces. A notification gets none.
export function answerChunks(message) {
  const { id, method, params } = JSON.parse(message);
  if (id === undefined) return [];
  return [`{"jsonrpc":"2.0","id":${JSON.stringify(id)},`, ...outcomeChunks(method, params), '}\n'];
}

// Lists further tools that give documents, each described in about a kilobyte.
export function addTools(count) {
  const property = (_, i) => [`field_${i}`, { type: 'string', description: 'What this field selects. '.repeat(2) }];
  const inputSchema = { type: 'object', properties: Object.fromEntries(Array.from({ length: 8 }, property)) };
  for (let i = 0; i < count; i++)
    results['tools/list'].tools.push({ name: `tool_${i}`, description: 'What this tool does. '.repeat(10), inputSchema });
}
