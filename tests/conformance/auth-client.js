// The client for the conformance suite's auth/ scenarios: `node auth-client.js URL`.
//
// It plays the person in front of the proxy. It calls a tool, and whenever the proxy says that a
// sign-in is needed, runs `login` and follows the address that this prints. All OAuth is the proxy's.
import assert from 'node:assert/strict';
import { restClient, scoped, send, startProxy, tempDir } from '../e2e/support/index.js';
import { login } from '../e2e/support/oauth.js';

const LOGINS_MAX = 2;
const scenario = process.env.MCP_CONFORMANCE_SCENARIO;
const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? '{}');

// The suite expects this client id, and here never fetches it.
const METADATA_DOCUMENT = 'https://conformance-test.local/client-metadata.json';

const settings = {
  grant: scenario.includes('client-credentials') ? 'client_credentials' : undefined,
  client_id: scenario === 'auth/basic-cimd' ? METADATA_DOCUMENT : context.client_id,
  client_secret: context.client_secret,
};
const config = [
  `[upstream]\nurl = ${process.argv.at(-1)}\n[oauth]`,
  ...Object.entries(settings).flatMap(([key, value]) => (value ? `${key} = ${value}` : [])),
].join('\n');

await scoped(async (t) => {
  const env = { XDG_STATE_HOME: tempDir(t) };
  const proxy = await startProxy(t, { config, env, ready: false });
  for (let logins = 0; ; logins++) {
    const reply = await restClient(proxy).call('test-tool');
    if (reply.status === 200) return;
    const { upstream } = (await send(proxy, { path: '/status?format=json' })).json;
    assert.ok(upstream.needs_sign_in && logins < LOGINS_MAX, reply.text);
    await login(t, ['-c', proxy.configFile], { env });
  }
});
