// MCP Apps: an official example, hosted by the official AppBridge, in Chromium.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { AppBridge } from '@modelcontextprotocol/ext-apps/app-bridge';
import { openPage } from './support/browser.js';
import {
  blocksOf,
  modernClient,
  nodeUpstream,
  repoPath,
  startProxy,
  stdioUpstream,
  textResult,
} from './support/index.js';
import { officialClient } from './support/official.js';

const EXAMPLE = nodeUpstream(
  repoPath('tests/node_modules/@modelcontextprotocol/server-basic-vanillajs/dist/index.js'),
  '--stdio',
);

// The bridge runs here, and the page only relays its messages to and from the app's frame.
const HOST = `<iframe sandbox="allow-scripts"></iframe>
<script>
  const frame = document.querySelector('iframe');
  addEventListener('message', (event) => toHost(event.data));
  globalThis.toApp = (message) => frame.contentWindow.postMessage(message, '*');
  globalThis.load = (html) => (frame.srcdoc = html);
</script>`;

async function hostApp(t, client, html) {
  const page = await openPage(t);
  const transport = {
    start: () => Promise.resolve(),
    close: () => Promise.resolve(),
    send: (message) => page.evaluate((sent) => globalThis.toApp(sent), message),
  };
  await page.exposeFunction('toHost', (message) => transport.onmessage(message));
  await page.setContent(HOST);
  const bridge = new AppBridge(client, { name: 'host', version: '1' }, { serverTools: {} });
  const initialized = new Promise((resolve) => (bridge.oninitialized = resolve));
  await bridge.connect(transport);
  await page.evaluate((text) => globalThis.load(text), html);
  await initialized;
  return { bridge, frame: page.frameLocator('iframe') };
}

test('a real app shows its data, and calls its tool, with no configuration', async (t) => {
  const proxy = await startProxy(t, { upstream: EXAMPLE });
  const client = await officialClient(t, proxy, { era: 'modern' });
  const [tool] = await client.allTools();
  assert.deepEqual(tool.outputSchema.required, ['time']);
  const { contents } = await client.readResource({ uri: tool._meta.ui.resourceUri });
  const { bridge, frame } = await hostApp(t, client, contents[0].text);

  const result = await client.call(tool.name);
  await bridge.sendToolInput({ arguments: {} });
  await bridge.sendToolResult(result);
  const shown = frame.locator('#server-time');
  await shown.filter({ hasText: result.structuredContent.time }).waitFor();

  await frame.locator('#get-time-btn').click();
  await shown.filter({ hasNotText: result.structuredContent.time }).waitFor();
  assert.ok(Date.parse(await shown.textContent()) > Date.parse(result.structuredContent.time));
});

test("a budget cuts what the model reads of an app's result, never the widget's data", async (t) => {
  const points = Array.from({ length: 3000 }, (_, i) => i);
  const brief = textResult('A chart.', { structuredContent: { points } });
  const wordy = textResult(`Points: ${points.join(' and ')}`, { structuredContent: { points } });
  const json = textResult(JSON.stringify({ points }), { structuredContent: { points } });
  const app = { _meta: { ui: { resourceUri: 'ui://chart' } } };
  const upstream = await stdioUpstream(t, {
    readOnly: true,
    tools: { brief, wordy, parsed: json, limited: json, poll: wordy, chosen: brief },
    definitions: {
      brief: app,
      wordy: app,
      parsed: app,
      limited: app,
      chosen: app,
      poll: { _meta: { ui: { visibility: ['app'] } } },
    },
  });
  const config = `[endpoint *]\nttl = 1m\nmax_tokens = 500
[endpoint chosen]\nnormalize = on
[endpoint poll]\nttl = 1m
[endpoint limited]\nmax_tokens = 500`;
  const client = modernClient(await startProxy(t, { upstream, config }), {
    capabilities: { extensions: { 'io.modelcontextprotocol/ui': {} } },
  });

  for (const outcome of ['miss', 'hit']) {
    for (const [name, { content }] of Object.entries({ brief, parsed: json, poll: wordy })) {
      const reply = await client.call(name);
      assert.equal(reply.outcome, outcome);
      assert.deepEqual([blocksOf(reply.result), reply.result.structuredContent.points], [content, points]);
    }
    for (const name of ['wordy', 'limited']) {
      const { result, envelope } = await client.call(name);
      assert.deepEqual(result.structuredContent.points, points);
      assert.ok(envelope.meta.token_estimate <= 500 && envelope.meta.omitted[0].cursor);
    }
  }
  assert.equal((await client.call('chosen')).result.structuredContent.success, true);
});
