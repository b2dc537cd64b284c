// A small entry that is read very often is served from a shared copy, which no caller can tell.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { modernClient, restClient, startProxy, stdioUpstream } from './support/index.js';

const READS = 100;

for (const [name, size] of [['packed', 10], ['unpacked', 3000]]) {
  test(`a popular ${name} entry stays the same until it is replaced`, async (t) => {
    let version = 0;
    const tools = { get_note: () => JSON.stringify({ version: ++version, note: '"é\\'.repeat(size) }) };
    const proxy = await startProxy(t, { upstream: await stdioUpstream(t, { tools }), args: ['--ttl', '1h'] });
    const [mcp, rest] = [modernClient(proxy), restClient(proxy)];
    const replies = async () => [
      (await mcp.call('get_note', {}, { id: 1 })).text,
      (await rest.call('get_note', {})).text,
      (await rest.call('get_note', {}, { query: { _format: 'raw' } })).text,
    ];

    await mcp.call('get_note', {});
    const first = await replies();
    for (let i = 0; i < READS; i++) assert.deepEqual(await replies(), first);
    assert.equal(version, 1);

    assert.equal((await proxy.cache('purge', 'get_note')).status, 0);
    assert.equal((await rest.call('get_note', {})).envelope.data.version, 2);
    assert.equal((await mcp.call('get_note', {})).envelope.data.version, 2);
  });
}
