// Large messages and batches are parsed in the worker pool, yet stdio serves its input in order.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { proxyCommand, run, SAMPLE } from './support/index.js';

const ping = (id, params) => ({ jsonrpc: '2.0', id, method: 'ping', params });
const LARGE = { filler: 'x'.repeat(200_000) };

test('stdio answers large messages, batches and a last line without an end, in order', async (t) => {
  const batch = (size) => Array.from({ length: size }, (_, i) => ping(100 + i));
  const messages = [ping(1, LARGE), ping(2), batch(16), ping(3), [...batch(20), ping(4, LARGE)], ping(5), ping(6, LARGE)];
  const input = messages.map((message) => JSON.stringify(message)).join('\n');
  const { status, stdout, stderr } = await run(proxyCommand(t, { upstream: SAMPLE, stdio: true }), { input });
  assert.equal(status, 0, stderr);
  const ids = (message) => (Array.isArray(message) ? message.map(ids) : message.id);
  assert.deepEqual(ids(stdout.trim().split('\n').map((line) => JSON.parse(line))), ids(messages));
});
