// Tools that write: they are never cached or merged, and nothing from before them is served after.
import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import {
  HOLD,
  httpUpstream,
  modernClient,
  nodeUpstream,
  repoPath,
  restClient,
  runProxy,
  seeded,
  startProxy,
  stdioUpstream,
  tempDir,
} from './support/index.js';
import { clientThroughProxy, officialClient } from './support/official.js';

const TTL = ['--ttl', '1m'];
const READ_ONLY = { annotations: { readOnlyHint: true } };
const WRITES = { annotations: { readOnlyHint: false } };

const npmServer = (name, ...args) =>
  nodeUpstream(repoPath(`tests/node_modules/@modelcontextprotocol/${name}/dist/index.js`), ...args);

async function outcomes(client, ...names) {
  const seen = [];
  for (const name of names) seen.push((await client.call(name)).outcome);
  return seen.join(' ');
}

test('three identical inserts without annotations make three rows', async (t) => {
  let rows = 0;
  const tools = { write_query: () => `{"rows": ${++rows}}`, read_query: () => `{"rows": ${rows}}` };
  const proxy = await startProxy(t, { upstream: await stdioUpstream(t, { tools }), args: TTL });
  const client = modernClient(proxy);
  assert.equal(await outcomes(client, 'read_query', 'read_query'), 'miss hit');
  await Promise.all([1, 2, 3].map(() => client.call('write_query')));
  assert.equal((await client.call('read_query')).envelope.data.rows, 3);
  assert.deepEqual(
    proxy.log.items.filter((line) => line.startsWith('info: tool ')),
    [
      'info: tool write_query writes, because its name says so; not cached',
      'info: tool read_query reads, because its name says so; cached',
    ],
  );
});

test('invalidates names fewer, and writes overrides the guess', async (t) => {
  const tools = { get_a: '1', get_b: '1', set_a: '1', query: '1', spin: '1' };
  const config = `[endpoint *]\nscope = shared\n[endpoint set_a]\ninvalidates = get_a
    [endpoint query]\nwrites = off\n[endpoint spin]\nwrites = on`;
  const upstream = await stdioUpstream(t, { tools });
  const client = modernClient(await startProxy(t, { upstream, config, args: TTL }));
  await outcomes(client, 'get_a', 'get_b', 'query');
  assert.equal(await outcomes(client, 'set_a', 'get_a', 'get_b', 'query'), 'bypass miss hit hit');
  assert.equal(await outcomes(client, 'spin', 'get_a', 'get_b', 'query'), 'bypass miss miss miss');
});

test('--read-ttl caches only what is known to read', async (t) => {
  const tools = { declared: '1', get_guessed: '1', vouched: '1' };
  const upstream = await stdioUpstream(t, { tools, definitions: { declared: READ_ONLY } });
  const config = '[endpoint vouched]\nwrites = off';
  const client = modernClient(await startProxy(t, { upstream, config, args: ['--read-ttl', '1m'] }));
  await outcomes(client, ...Object.keys(tools));
  assert.equal(await outcomes(client, ...Object.keys(tools)), 'hit bypass hit');
});

test('once a write is answered, no proxy on that directory serves the old entry', async (t) => {
  let value = 0;
  const tools = { get: () => `[${value}]`, set: () => `[${++value}]` };
  const upstream = await httpUpstream(t, { tools });
  const one = await startProxy(t, { upstream, args: TTL });
  const other = await startProxy(t, { upstream, args: TTL, cacheDir: one.cacheDir });
  const read = async (proxy) => (await restClient(proxy).call('get')).envelope.data[0];
  for (let i = 0; i < 50; i++) {
    await read(other);
    await restClient(one).call('set');
    assert.equal(await read(other), value);
  }
  await read(one);
  await restClient(one).call('set');
  await one.crash();
  assert.equal(await read(await one.start()), value);
});

test('nothing is stored until a write that timed out has ended', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { get: '1', set: HOLD } });
  const config = '[endpoint set]\ntimeout = 100ms';
  const client = modernClient(await startProxy(t, { upstream, config, args: TTL }));
  assert.equal((await client.call('set')).envelope.error.code, 504);
  assert.equal(await outcomes(client, 'get', 'get'), 'miss miss');
  (await upstream.held('set')).answer('1');
  await client.call('get', { after: 'the answer to set, on the same pipe' });
  assert.equal(await outcomes(client, 'get', 'get'), 'miss hit');
});

test('a tool that writes for one identity is a write for all', async (t) => {
  const list = ({ headers }) => ({
    tools: [
      { name: 'report', inputSchema: {}, ...(headers['x-user'] === 'admin' ? WRITES : READ_ONLY) },
    ],
  });
  const upstream = await httpUpstream(t, { tools: { report: '1' }, methods: { 'tools/list': list } });
  const config = '[upstream]\nforward_header = X-User';
  const proxy = await startProxy(t, { upstream, config, args: TTL });
  const [guest, admin] = ['guest', 'admin'].map((user) =>
    modernClient(proxy, { headers: { 'x-user': user } }),
  );
  await guest.listTools();
  assert.equal(await outcomes(admin, 'report', 'report'), 'bypass bypass');
  await guest.listTools();
  assert.equal(await outcomes(admin, 'report'), 'bypass');
  assert.equal(await outcomes(guest, 'report'), 'bypass');
});

test('an empty cursor leads to a next page', async (t) => {
  const list = ({ params }) =>
    params?.cursor === ''
      ? { tools: [{ name: 'frob', inputSchema: {}, ...WRITES }] }
      : { tools: [{ name: 'get', inputSchema: {} }], nextCursor: '' };
  const upstream = await stdioUpstream(t, { tools: { frob: '1' }, methods: { 'tools/list': list } });
  const client = modernClient(await startProxy(t, { upstream, args: TTL }));
  assert.equal(await outcomes(client, 'frob', 'frob'), 'bypass bypass');
});

test('check --connect says what each tool is taken for', async (t) => {
  const file = join(tempDir(t), 'proxy.conf');
  writeFileSync(file, `[upstream]\ncommand = ${npmServer('server-memory').command}`);
  const { stdout } = await runProxy(['check', '--connect', '-c', file]);
  assert.match(stdout, /^delete_entities .*writes, because its /m);
  assert.match(stdout, /^read_graph .*reads, because /m);
});

// Runs the same random steps on two copies of a real server, one of them behind the proxy.
async function compare(t, serverIn, stepOf) {
  const [here, there] = [tempDir(t), tempDir(t)];
  const direct = await officialClient(t, serverIn(here), { era: 'legacy', transport: 'stdio' });
  const proxied = await clientThroughProxy(
    t,
    { upstream: serverIn(there), args: TTL, config: '[endpoint *]\nnormalize = off' },
    { era: 'legacy', transport: 'http' },
  );
  const below = seeded(20261);
  const said = ({ content, isError }, dir) =>
    JSON.stringify([content, Boolean(isError)]).replaceAll(dir, 'DIR');
  let hits = 0;
  for (let i = 0; i < 200; i++) {
    const step = stepOf(below, i);
    const [expected, got] = [await direct.call(...step(here)), await proxied.call(...step(there))];
    assert.equal(said(got, there), said(expected, here), `step ${i}: ${step(here)[0]}`);
    hits += got._meta['ergo-mcp-proxy/cache'] === 'hit';
  }
  assert.ok(hits > 10, `only ${hits} hits`);
  return there;
}

test('the filesystem server gives the same results through the proxy', async (t) => {
  const server = (dir) => {
    mkdirSync(join(dir, 'sub'));
    writeFileSync(join(dir, 'sub', 'kept'), 'kept');
    return npmServer('server-filesystem', dir);
  };
  const dir = await compare(t, server, (below, i) => {
    const [file, other, dice] = [`f${below(2)}`, `f${below(3)}`, below(16)];
    return (root) => {
      const path = join(root, file);
      if (dice === 0) return ['write_file', { path, content: `v${i}` }];
      if (dice === 1) return ['edit_file', { path, edits: [{ oldText: 'v', newText: 'vv' }] }];
      if (dice === 2) return ['move_file', { source: path, destination: join(root, other) }];
      return dice < 7 ? ['list_directory', { path: root }] : ['read_text_file', { path }];
    };
  });
  assert.equal(readFileSync(join(dir, 'sub', 'kept'), 'utf8'), 'kept');
});

test('the memory server gives the same results through the proxy', async (t) => {
  const server = (dir) => {
    const argv = ['env', `MEMORY_FILE_PATH=${join(dir, 'm')}`, ...npmServer('server-memory').argv];
    return { argv, args: ['--', ...argv] };
  };
  await compare(t, server, (below, i) => {
    const [name, dice] = [`e${below(2)}`, below(16)];
    const step = [
      ['create_entities', { entities: [{ name, entityType: 'thing', observations: [] }] }],
      ['add_observations', { observations: [{ entityName: name, contents: [`o${i}`] }] }],
      ['delete_entities', { entityNames: [name] }],
      ['open_nodes', { names: [name] }],
    ][dice] ?? [dice < 10 ? 'read_graph' : 'search_nodes', dice < 10 ? {} : { query: name }];
    return () => step;
  });
});
