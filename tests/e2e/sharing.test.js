// Who may share an answer: roots, sessions, _meta and no-store.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import {
  HOLD,
  eventually,
  httpUpstream,
  legacyClient,
  modernClient,
  nodeUpstream,
  outcomeOf,
  repoPath,
  restClient,
  startProxy,
  stdioUpstream,
  tempDir,
} from './support/index.js';
import { clientThroughProxy } from './support/official.js';

const TTL = ['--ttl', '1m'];
const FILESYSTEM = nodeUpstream(
  repoPath('tests/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js'),
);

test("clients with different roots never get each other's files", async (t) => {
  const cacheDir = tempDir(t);
  const folders = ['first', 'second', 'third'].map((text) => {
    const dir = tempDir(t);
    writeFileSync(join(dir, 'notes.txt'), text);
    return dir;
  });
  async function connect(root) {
    const user = { root };
    user.client = await clientThroughProxy(
      t,
      { upstream: FILESYSTEM, cacheDir, args: TTL, config: '[endpoint *]\nnormalize = off' },
      {
        era: 'legacy',
        transport: 'stdio',
        capabilities: { roots: { listChanged: true } },
        handlers: { 'roots/list': () => ({ roots: [{ uri: pathToFileURL(user.root).href }] }) },
      },
    );
    // The server takes up roots in its own time. Were an early answer cached, this would not end.
    user.settle = () =>
      eventually(async () => {
        const { content } = await user.client.call('list_allowed_directories', {});
        return content[0].text.includes(user.root);
      });
    user.read = async () => {
      const result = await user.client.call('read_text_file', { path: 'notes.txt' });
      return `${result.content[0].text} ${outcomeOf(result)}`;
    };
    await user.settle();
    return user;
  }
  const [a, b] = [await connect(folders[0]), await connect(folders[1])];
  assert.equal(await a.read(), 'first miss');
  await eventually(async () => (await a.read()) === 'first hit');
  assert.equal(await b.read(), 'second miss');

  a.root = folders[2];
  await a.client.sendRootsListChanged();
  await a.settle();
  assert.equal(await a.read(), 'third miss');

  a.root = folders[0];
  await a.client.sendRootsListChanged();
  await a.settle();
  assert.equal(await a.read(), 'first hit');
});

test('scope = session keeps sessions apart, and callers without one out', async (t) => {
  const whoami = ({ headers }) => JSON.stringify([headers['mcp-session-id']]);
  const upstream = await httpUpstream(t, { readOnly: true, tools: { whoami } });
  const proxy = await startProxy(t, { upstream, args: TTL, config: '[endpoint *]\nscope = session' });
  const [a, b] = [await legacyClient(proxy), await legacyClient(proxy)];
  const [first, again, other] = [await a.call('whoami'), await a.call('whoami'), await b.call('whoami')];
  assert.deepEqual([first.outcome, again.outcome, other.outcome], ['miss', 'hit', 'miss']);
  assert.notDeepEqual(other.envelope.data, first.envelope.data);
  for (let i = 0; i < 2; i++)
    assert.equal((await modernClient(proxy).call('whoami')).outcome, 'bypass');

  await proxy.restart(); // the id lives on, but the upstream's session does not
  assert.equal((await a.call('whoami')).outcome, 'miss');
});

test('key_meta puts members of _meta in the key', async (t) => {
  const upstream = await stdioUpstream(t, { readOnly: true, tools: { versioned: '1', local: '1' } });
  const config = '[endpoint local]\nkey_meta = locale';
  const client = modernClient(await startProxy(t, { upstream, config, args: TTL }));
  const outcome = async (name, meta) => (await client.call(name, {}, { meta })).outcome;
  for (const [name, meta, expected] of [
    ['versioned', {}, 'miss'],
    ['versioned', { trace: 1 }, 'hit'],
    ['versioned', { fastmcp: { version: '1', a: 1 } }, 'miss'],
    ['versioned', { fastmcp: { a: 1, version: '1' } }, 'hit'],
    ['versioned', { fastmcp: { version: '2', a: 1 } }, 'miss'],
    ['local', { locale: 'de' }, 'miss'],
    ['local', { locale: 'fr' }, 'miss'],
    ['local', { locale: 'de' }, 'hit'],
  ]) {
    assert.equal(await outcome(name, meta), expected, JSON.stringify(meta));
  }
});

test('nothing of a request with no-store is stored', async (t) => {
  const long = JSON.stringify(Array.from({ length: 3000 }, (_, i) => i));
  const upstream = await stdioUpstream(t, { readOnly: true, tools: { long } });
  const proxy = await startProxy(t, { upstream, args: TTL, config: '[endpoint *]\nmax_tokens = 400' });
  const headers = { 'cache-control': 'max-age=0, No-Store' };
  assert.equal((await modernClient(proxy).call('long', {}, { headers })).outcome, 'bypass');
  assert.equal((await restClient(proxy).call('long', {}, { headers })).status, 200);
  await proxy.stored();
  assert.doesNotMatch((await proxy.cache('list')).stdout, /long/);
  assert.equal((await modernClient(proxy).call('long')).outcome, 'miss');
});

test('a cached resource is subscribed to', async (t) => {
  let version = 0;
  const uri = 'file:///notes';
  const read = () => ({ contents: [{ uri, text: `v${++version}` }], ttlMs: 60000, cacheScope: 'public' });
  const upstream = await stdioUpstream(t, {
    era: 'modern',
    capabilities: { tools: {}, resources: { subscribe: true } },

    methods: { 'resources/read': read },
  });
  const client = modernClient(await startProxy(t, { upstream }));
  const text = async () => (await client.request('resources/read', { uri })).result.contents[0].text;
  assert.deepEqual([await text(), await text()], ['v1', 'v1']);
  const listen = await upstream.received.next((m) =>
    m.params?.notifications?.resourceSubscriptions?.includes(uri),
  );
  const _meta = { 'io.modelcontextprotocol/subscriptionId': listen.id };
  upstream.child.send(
    JSON.stringify({ jsonrpc: '2.0', method: 'notifications/resources/updated', params: { uri, _meta } }),
  );
  await client.request('prompts/list', {}); // comes back on the same pipe, after that
  assert.equal(await text(), 'v2');
});

test('a refused elicitation does not split the calls that ran beside it', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { height: HOLD, ask: HOLD } });
  const proxy = await startProxy(t, { upstream, config: '[endpoint height]\nttl = 1m' });
  const asker = await legacyClient(proxy, { capabilities: { elicitation: {} } });
  const readers = Array.from({ length: 30 }, () => modernClient(proxy).call('height'));
  const asking = asker.call('ask');
  const [height, ask] = [await upstream.held('height'), await upstream.held('ask')];
  await proxy.settle(...readers);
  assert.ok((await ask.ask('elicitation/create', { message: '?', requestedSchema: {} })).error);
  ask.answer('refused');
  height.answer('[7]');
  for (const reader of readers) assert.deepEqual((await reader).envelope.data, [7]);
  await asking;
  assert.equal(upstream.calls('height').length, 1);
});
