// The client that the official suite runs for each of its client scenarios: `client.js URL`.
//
// It starts the proxy with URL as its upstream and plays a user's side of the scenario against the
// proxy. The suite's server therefore talks to the proxy alone, and that is the client it judges.
import assert from 'node:assert/strict';
import { legacyClient, modernClient, MODERN, restClient, scoped, startProxy } from '../e2e/support/index.js';

const {
  MCP_CONFORMANCE_SCENARIO: name,
  MCP_CONFORMANCE_PROTOCOL_VERSION: revision,
  MCP_CONFORMANCE_CONTEXT: contextText = '{}',
} = process.env;
const context = JSON.parse(contextText);
const capabilities = { roots: {}, sampling: {}, elicitation: {} };

async function succeed(pending) {
  const { result, text } = await pending;
  assert.ok(result && !result.isError, text);
  return result;
}

async function callOverRest(proxy, tool, args) {
  const { status, text } = await restClient(proxy).call(tool, args);
  assert.equal(status, 200, text);
}

const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value)]));

const argsFor = ({ inputSchema: { properties = {} } }) =>
  mapValues(properties, ({ type }) => (type === 'string' ? 'text' : 2));

async function callEveryTool(client) {
  for (const tool of await client.listTools()) await succeed(client.call(tool.name, argsFor(tool)));
}

// Calls a tool that asks for input, and fills in its form with fill(schema).
async function callAndFill(client, tool, fill) {
  const call = client.call(tool, {});
  const question = await call.events.next((message) => message.method === 'elicitation/create');
  const content = await fill(question.params.requestedSchema);
  await client.respond(question.id, { action: 'accept', content });
  await succeed(call);
}

// Each gets a client of the revision under test, and the proxy.
const scenarios = {
  initialize: (client) => client.listTools(),
  tools_call: callEveryTool,
  'sse-retry': callEveryTool,
  'request-metadata': (client) => client.listTools(),
  'json-schema-ref-no-deref': (client) => client.listTools(),

  async 'elicitation-sep1034-client-defaults'(client) {
    const stream = client.listen();
    await stream.head;
    const call = client.call('test_client_elicitation_defaults', {});
    const isQuestion = (message) => message.method === 'elicitation/create';
    const question = await Promise.any([call, stream].map((s) => s.events.expect(isQuestion)));
    const content = mapValues(question.params.requestedSchema.properties, (field) => field.default);
    await client.respond(question.id, { action: 'accept', content });
    await succeed(call);
    stream.abort();
  },

  // These two call over REST, which has no Mcp-Param headers, so the proxy has to derive them all.
  async 'http-custom-headers'(_, proxy) {
    for (const call of context.toolCalls) await callOverRest(proxy, call.name, call.arguments);
  },

  async 'http-invalid-tool-headers'(client, proxy) {
    for (const tool of await client.listTools()) await callOverRest(proxy, tool.name, argsFor(tool));
  },

  async 'http-standard-headers'(client) {
    await callEveryTool(client);
    const { resources } = await succeed(client.request('resources/list'));
    await succeed(client.request('resources/read', { uri: resources[0].uri }));
    const { prompts } = await succeed(client.request('prompts/list'));
    await succeed(client.request('prompts/get', { name: prompts[0].name }));
  },

  // A 2025-11-25 client knows nothing of requestState, so the retries are the proxy's own.
  async 'sep-2322-client-request-state'(_, proxy) {
    const client = await legacyClient(proxy, { capabilities });
    await callAndFill(client, 'test_mrtr_echo_state', async () => {
      await succeed(client.call('test_mrtr_unrelated', {}));
      return { confirmed: true };
    });
    await callAndFill(client, 'test_mrtr_no_state', () => ({ confirmed: true }));
    await succeed(client.call('test_mrtr_no_result_type', {}));
  },
};

await scoped(async (t) => {
  assert.ok(Object.hasOwn(scenarios, name), `there is no driver for the scenario ${name}`);
  const proxy = await startProxy(t, { upstream: { args: ['--url', process.argv.at(-1)] } });
  const connect = revision === MODERN ? modernClient : legacyClient;
  await scenarios[name](await connect(proxy, { capabilities }), proxy);
});
