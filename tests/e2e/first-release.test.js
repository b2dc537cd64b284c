// first-release/ holds the example configuration and the C header of commit e0edab6, unchanged.
// This tries the configuration; library.test.js tries the header, and format-1.test.js a store.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { repoPath, restClient, runProxy, startProxy, stdioUpstream } from './support/index.js';

const FILE = repoPath('tests/e2e/first-release/proxy.conf');
const CONFIG = readFileSync(FILE, 'utf8');

// Each tool that the file gives a lifetime by a glob or by its name.
const CACHED = `get_token get_block get_transaction_by_id get_box_by_id get_latest_blocks
  get_collection_holders get_histogram_token_stats identify_address_clusters openwebui_entity_tool
  blockchain_status blockchain_address_info search_token get_address_book list_eips`.split(/\s+/);

test("the first release's example configuration is valid", async () => {
  const { status, stderr } = await runProxy(['check', '-c', FILE]);
  assert.equal(status, 0, stderr);
  assert.doesNotMatch(stderr, /warning/);
});

test('and its rules mean what they did', async (t) => {
  const echo = ({ args }) => args.text ?? '{"a":1}';
  const names = [...CACHED, 'blockchain_height', 'get_node_wallet', 'get_mempool'];
  const tools = Object.fromEntries(names.map((name) => [name, echo]));
  const upstream = await stdioUpstream(t, { tools });
  const proxy = await startProxy(t, { upstream, config: CONFIG });
  const rest = restClient(proxy);
  async function isCached(name, args) {
    await rest.call(name, args);
    return /; hit\b/.test((await rest.call(name, args)).headers['cache-status']);
  }

  await t.test('lifetimes', async () => {
    await rest.call('blockchain_height'); // joins or follows the watch's first poll
    for (const name of CACHED) assert.ok(await isCached(name), name);
    for (const name of ['get_node_wallet', 'get_mempool']) assert.ok(!(await isCached(name)), name);
  });

  await t.test('failures that claim success, and suspect answers', async () => {
    const failure = await rest.call('get_box_by_id', { text: '{"id": "Unknown"}' });
    assert.equal(failure.envelope.success, false);
    assert.ok(!(await isCached('search_token', { text: '{"total": 0}' })));
  });

  await t.test('budgets and paths', async () => {
    const text = JSON.stringify(Array.from({ length: 4000 }, (_, i) => i));
    const { meta } = (await rest.call('get_block', { text })).envelope;
    assert.ok(meta.is_truncated && meta.token_estimate <= 5000);
    assert.equal((await rest.call('get_token', { text })).envelope.meta.is_truncated, false);
    assert.equal((await rest.call('/blockchain/status')).envelope.meta.endpoint, 'blockchain_status');
  });
});
