// A stdio MCP server with one tool, `work`, which takes {ms}. It blocks meanwhile, as a synchronous
// Python tool does, unless it is started with --side-by-side.
import { writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { onLines } from '../e2e/support/wire.js';

const block = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
const sideBySide = process.argv.includes('--side-by-side');

const results = {
  initialize: {
    protocolVersion: '2025-11-25',
    capabilities: { tools: {} },
    serverInfo: { name: 'sleeper', version: '1.0.0' },
  },
  'tools/list': {
    tools: [{ name: 'work', inputSchema: { type: 'object' } }],
  },
};

onLines(process.stdin, async (line) => {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) return;
  let result = results[method];
  if (method === 'tools/call') {
    if (sideBySide) await sleep(params.arguments.ms);
    else block(params.arguments.ms);
    result = { content: [{ type: 'text', text: '1' }] };
  }
  const outcome = result ? { result } : { error: { code: -32601, message: 'Method not found' } };
  writeSync(1, `${JSON.stringify({ jsonrpc: '2.0', id, ...outcome })}\n`);
});
