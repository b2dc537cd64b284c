// What a caller learns when a REST upstream answers 401 or 403.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { HOLD, modernClient, restClient, restUpstream, startProxy } from './support/index.js';

test("a REST upstream's 401 or 403 keeps its words, but not the operator's key", async (t) => {
  const refuse = (call) => {
    const detail = `The plan of ${call.headers.authorization} does not cover this.`;
    call.respond(call.args.status, JSON.stringify({ detail }));
  };
  const upstream = await restUpstream(t, { tools: { report: HOLD } });
  const config = '[upstream]\nheader = Authorization: Bearer operators-own-key\n';
  const proxy = await startProxy(t, { upstream, config });
  async function errorOf(client, status) {
    const reply = client.call('report', { status });
    refuse(await upstream.held('report'));
    return (await reply).envelope.error;
  }

  for (const status of [401, 403]) {
    for (const client of [restClient(proxy), modernClient(proxy)]) {
      const { message } = await errorOf(client, status);
      assert.match(message, new RegExp(`${status}.*The plan of .* does not cover this`));
      assert.doesNotMatch(message, /operators-own-key/);
    }
  }

  await proxy.restart({ config: '[upstream]\nforward_header = Authorization\n' });
  const own = await errorOf(restClient(proxy, { headers: { authorization: 'Bearer mine' } }), 403);
  assert.equal(own.code, 403);
  assert.match(own.message, /The plan of Bearer \*\*\* does not cover this/);
});
