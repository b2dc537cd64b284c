// After `wrap`, the real clients start their servers through the proxy.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { httpUpstream, repoPath, runProxy, scoped } from '../e2e/support/index.js';
import { CLIENTS } from './clients.js';
import { converse, newUser } from './model.js';

for (const client of CLIENTS.filter(({ settingsFile }) => settingsFile.endsWith('.json'))) {
  test(`${client.name} calls the tools of wrapped servers`, async (t) => {
    const remote = await httpUpstream(t, { tools: { get_height: '{"height": 4713}' } });
    const user = newUser(t, client, {
      local: { command: process.execPath, args: [repoPath('tests/clients/server.js'), '${MY_FLAG}'], env: { LEDGER_KEY: '${MY_SECRET}' } },
      remote: { type: 'http', url: remote.url, headers: { Authorization: 'Bearer ${MY_SECRET}' } },
    });
    const original = readFileSync(user.settings, 'utf8');
    const change = async (...words) => {
      const { status, stderr } = await runProxy([...words, user.settings]);
      assert.equal(status, 0, stderr);
    };
    await change('wrap', '--max-tokens', '3000', '--read-ttl', '1h');
    await change('unwrap');
    assert.equal(readFileSync(user.settings, 'utf8'), original);
    await change('wrap', '--max-tokens', '3000', '--read-ttl', '1h');

    const session = (talk) => scoped(async (scope) => talk(await converse(scope, client, user, { MY_FLAG: '--its-flag', MY_SECRET: 'made-up' })));
    await session(async (model) => {
      const surroundings = await model.call('local', 'get_surroundings');
      for (const part of ['made-up', '--its-flag', user.project]) assert.ok(surroundings.includes(part), surroundings);
      assert.match(await model.call('local', 'plain_rows'), /cursor/);
      assert.match(await model.call('remote', 'get_height'), /4713/);
      assert.equal(remote.calls('get_height')[0].headers.authorization, 'Bearer made-up');
      assert.ok(model.offered('remote', 'proxy_query'));
    });

    // A later session finds the answer, and each proxy has saved its figures before it was ended.
    await session((model) => model.call('local', 'plain_rows'));
    const { stdout } = await runProxy(['stats', '--json', '--cache-dir', join(user.home, '.cache/ergo-mcp-proxy')]);
    const { calls, hits } = JSON.parse(stdout).find(({ name }) => name === 'ledger');
    assert.deepEqual({ calls, hits }, { calls: 3, hits: 1 });
  });
}
