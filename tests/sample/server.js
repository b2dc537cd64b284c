#!/usr/bin/env node
// A small MCP server over stdio, with made-up chain data. Its tools answer in the mix of styles
// that a blockchain explorer's do, so it shows what the proxy makes of each. It needs only Node.
import { createInterface } from 'node:readline';
import { setTimeout as delay } from 'node:timers/promises';

const REVISIONS = ['2025-11-25', '2025-06-18', '2025-03-26', '2024-11-05'];
const PAGE_SIZE = 4;
const BLOCK_MS = 120_000;
const ADDRESS = '9fSampLeAddressOfTheDemoChainXq7yYE292RU6DR4diKtZjr';
const TOKEN = '03faf2cb329f2e90d6d23b58d91bbb6c046aa143261cc21f52fbe2824bfcbf04';

const started = Date.now();
const height = () => 1_510_699 + Math.floor((Date.now() - started) / BLOCK_MS);

// JSON answers are written out as text, because a JavaScript number would lose their digits.
const tools = {
  chain_height: {
    description: 'The height of the chain, as JSON. A block arrives every two minutes.',
    run: () => `{\n  "height": ${height()},\n  "synced": true\n}`,
  },
  address_report: {
    description: 'The balance and tokens of an address, as Markdown.',
    parameters: { address: { type: 'string', default: ADDRESS } },
    run: ({ address = ADDRESS }) => `# Address Report

- **Address**: ${address}
- **Balance**: 70.170043000 ERG
- **Transactions**: 1,204

## Tokens

| Name | Amount | Share |
|------|--------|-------|
| SampleUSD | 1,250.50 | 0.4% |
| Comet | 9,223,372,036,854,775,808 | 50.0% |
`,
  },
  token_info: {
    description: `A token, as JSON. Any id but ${TOKEN} fails without saying so in isError.`,
    parameters: { token_id: { type: 'string', default: TOKEN } },
    run: ({ token_id = TOKEN }) =>
      token_id === TOKEN
        ? `{"id": "${TOKEN}", "name": "Comet", "supply": 18446744073709551617, "price": 9.901479000}`
        : 'Error fetching token info: HTTP error: 404',
  },
  network_status: {
    description: 'The state of the network, as bulleted text.',
    run: () => `Network Status:
• Height: ${height().toLocaleString('en-US')}
• Hashrate: 5.39 TH/s
• Node Version: 5.0.24
• Mining: true`,
  },
  latest_block: {
    description: 'The newest block, as Markdown around JSON.',
    run: () => `# Latest Block

Miner: Sample Pool

\`\`\`json
{"height": ${height()}, "difficulty": 1234567890123456789, "fees": 0.001100000}
\`\`\``,
  },
  node_wallet: {
    description: 'Always fails, with isError set.',
    run() {
      throw new Error('the wallet is locked');
    },
  },
  rich_list: {
    description: 'The largest holders, as JSON. Slow: call it twice to see the cache at work.',
    parameters: {
      limit: { type: 'integer', default: 5, maximum: 10_000 },
      delay_ms: { type: 'integer', default: 2000 },
    },
    async run({ limit = 5, delay_ms = 2000 }) {
      await delay(delay_ms);
      const holder = (_, i) => ({ rank: i + 1, balance: Math.floor(9e14 / (i + 1)) });
      return JSON.stringify(Array.from({ length: Math.min(limit, 10_000) }, holder), null, 2);
    },
  },
};

const listing = Object.entries(tools).map(([name, { description, parameters = {} }]) => ({
  name,
  description,
  inputSchema: { type: 'object', properties: parameters },
  annotations: { readOnlyHint: true },
}));

const toolResult = (text, isError) => ({ content: [{ type: 'text', text }], isError });

const methods = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion: REVISIONS.includes(protocolVersion) ? protocolVersion : REVISIONS[0],
    capabilities: { tools: {} },
    serverInfo: { name: 'sample-explorer', version: '1.0.0' },
    instructions: 'Explores a made-up blockchain.',
  }),
  ping: () => ({}),
  'tools/list'({ cursor }) {
    const end = Number(cursor ?? 0) + PAGE_SIZE;
    const nextCursor = end < listing.length ? String(end) : undefined;
    return { tools: listing.slice(end - PAGE_SIZE, end), nextCursor };
  },
  async 'tools/call'({ name, arguments: args }) {
    if (!Object.hasOwn(tools, name)) return toolResult(`Unknown tool: ${name}`, true);
    try {
      return toolResult(await tools[name].run(args ?? {}), false);
    } catch (error) {
      return toolResult(`Error executing tool ${name}: ${error.message}`, true);
    }
  },
};

async function respond(line) {
  let message;
  try {
    message = JSON.parse(line);
  } catch {
    return { id: null, error: { code: -32700, message: 'Parse error' } };
  }
  const { id, method, params } = message ?? {};
  if (id === undefined || method === undefined) return undefined;
  // Like servers built on the Python SDK, it gives -32602 rather than -32601 for unknown methods.
  return Object.hasOwn(methods, method)
    ? { id, result: await methods[method](params ?? {}) }
    : { id, error: { code: -32602, message: 'Invalid request parameters' } };
}

createInterface({ input: process.stdin }).on('line', async (line) => {
  const response = await respond(line);
  if (response) console.log(JSON.stringify({ jsonrpc: '2.0', ...response }));
});
