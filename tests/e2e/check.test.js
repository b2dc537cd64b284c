// The check command.
import assert from 'node:assert/strict';
import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import {
  httpUpstream,
  restClient,
  runProxy,
  startProxy,
  stdioUpstream,
  tempDir,
} from './support/index.js';

async function check(t, config, ...flags) {
  const cwd = tempDir(t);
  writeFileSync(join(cwd, 'proxy.conf'), config);
  const outcome = await runProxy(['check', '-c', 'proxy.conf', ...flags], {
    cwd,
    env: { TMPDIR: cwd },
  });
  assert.deepEqual(readdirSync(cwd), ['proxy.conf'], 'nothing is left behind');
  return outcome;
}

test('check reads the file, and starts nothing', async (t) => {
  const upstream = await stdioUpstream(t);
  const valid = await check(t, `[upstream]\ncommand = ${upstream.command}`);
  assert.deepEqual([valid.status, valid.stdout, valid.stderr], [0, 'proxy.conf is valid.\n', '']);
  assert.equal(upstream.children.items.length, 0);

  const invalid = await check(t, '[endpoint a]\n\nttl = 5x');
  assert.deepEqual([invalid.status, invalid.stdout], [2, '']);
  assert.match(invalid.stderr, /^proxy\.conf:3: ttl/);

  assert.match((await check(t, '')).stdout, /names no upstream/);
  assert.equal((await check(t, '', '--connect')).status, 2);
});

test('--connect prints each tool with its rule, and warns of sections that match none', async (t) => {
  const upstream = await stdioUpstream(t, {
    pageSize: 2,
    tools: { get_block: '{}', get_paid: '{}', wallet: '{}', 'red\x1b[31m': '{}' },
    definitions: { get_paid: { annotations: { readOnlyHint: false } } },
  });
  const dir = join(tempDir(t), 'cache');
  const { status, stdout, stderr } = await check(
    t,
    `[endpoint get_*]
ttl = 5m
[endpoint wallet walet]
hide = on
[endpoint put_*]
ttl = 1m
[watch tip]
endpoint = get_block
[cache]
dir = ${dir}
[upstream]
command = ${upstream.command}`,
    '--connect',
  );

  assert.equal(status, 0, stderr);
  assert.match(stdout, /lists 4 tools/);
  assert.match(stdout, /^get_block +ttl 5m$/m);
  assert.match(stdout, /^get_paid +not cached \(it declares that it writes\)$/m);
  assert.match(stdout, /^wallet +hide on$/m);
  assert.match(stdout, /^red\\x1b\[31m +not cached$/m);
  assert.deepEqual(stderr.match(/proxy\.conf:\d+/g), ['proxy.conf:3', 'proxy.conf:5'], stderr);
  assert.match(stderr, /walet.*\n.*put_\*/);
  assert.equal(existsSync(dir), false);
  assert.deepEqual(
    upstream.calls().map(({ name }) => name),
    ['get_block'], // the watch's one poll
  );
  await upstream.child.closed;
});

test('--connect fails if the upstream is gone, though a running proxy has its list', async (t) => {
  const upstream = await httpUpstream(t, { readOnly: true, tools: { height: '{}' } });
  const config = `[upstream]\nurl = ${upstream.url}\n[endpoint *]\nttl = 1h\n`;
  const proxy = await startProxy(t, { config });
  await restClient(proxy).call('height');
  await upstream.stop();

  const { status, stdout, stderr } = await check(
    t,
    `${config}[cache]\ndir = ${proxy.cacheDir}`,
    '--connect',
  );
  assert.equal(status, 1);
  assert.doesNotMatch(stdout, /height/);
  assert.match(stderr, /cannot read the upstream's tools/);
  assert.match((await restClient(proxy).call('height')).headers['cache-status'], /; hit/);
});

test('--connect fails if the command cannot start, exits, or lists nothing', async (t) => {
  const refusing = await stdioUpstream(t, {
    methods: { 'tools/list': (request) => request.fail(-32603, 'no list today') },
  });
  for (const command of ['./no-such-server', 'false', refusing.command]) {
    const { status, stderr } = await check(t, `[upstream]\ncommand = ${command}`, '--connect');
    assert.equal(status, 1, stderr);
    assert.match(stderr, /^error: /m);
  }
});
