// The configuration as the real binary loads it. tests/unit/config has the table of mistakes.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { modernClient, repoPath, runProxy, SAMPLE, startProxy, tempDir } from './support/index.js';

function check(t, text, files = {}) {
  const dir = tempDir(t);
  for (const [name, bytes] of Object.entries({ ...files, 'proxy.conf': text })) {
    writeFileSync(join(dir, name), bytes);
  }
  return runProxy(['check', '-c', join(dir, 'proxy.conf')]);
}

test('the example and the sample in the reference are valid', async (t) => {
  const example = readFileSync(repoPath('proxy.conf.example'), 'utf8');
  const [, sample] = /```ini\n(.*?)```/s.exec(
    readFileSync(repoPath('docs/configuration.md'), 'utf8'),
  );
  for (const text of [example, `\uFEFF${example.replaceAll('\n', '\r\n')}`, sample]) {
    const { status, stderr } = await check(t, text);
    assert.equal(status, 0, stderr);
  }
});

test('values that other modules judge are refused with their line', async (t) => {
  const cases = [
    ['[endpoint a]\nerror_match = (open', /proxy\.conf:2: error_match: "\(open" .*parenthesis/],
    ['[tokens]\nmodel_type = hal', /proxy\.conf:2: model_type: .*claude.*gemini/],
    ['[tokens]\n\no200k_file = ranks', /proxy\.conf:3: o200k_file: .*\/ranks: .*line 1/],
    ['[tokens]\ncl100k_file = nowhere', /proxy\.conf:2: cl100k_file: .*\/nowhere: No such file/],
    ['[watch w]\nendpoint = e\narguments = [1]', /proxy\.conf:3: arguments: .*not a JSON object/],
    ['[watch w]\nendpoint = e\narguments = {a: 1}', /proxy\.conf:3: arguments: .*at byte 2/],
    ['[watch w]\nendpoint = e\narguments = {"a":1,"a":2}', /proxy\.conf:3: arguments: .*twice/],
    ['[server]\napi_key_file = ranks', /proxy\.conf:2: api_key_file: .*more than one line/],
    [Buffer.from('\uFEFF[server]\n', 'utf16le'), /proxy\.conf:1: .*UTF-16/],
  ];
  for (const [text, message] of cases) {
    const { status, stderr } = await check(t, text, { ranks: 'not ranks\nat all\n' });
    assert.equal(status, 2, stderr);
    assert.match(stderr, message);
  }
});

test('every command refuses a file that it cannot read', async (t) => {
  const file = join(tempDir(t), 'nowhere.conf');
  for (const command of [[], ['check'], ['cache', 'stats'], ['normalize', 'tool', '-']]) {
    const { status, stderr } = await runProxy([...command, '-c', file]);
    assert.equal(status, 2, stderr);
    assert.match(stderr, /nowhere\.conf: cannot read the configuration: No such file/);
  }
});

test('a key file may be saved as Windows does', async (t) => {
  const file = join(tempDir(t), 'key');
  writeFileSync(file, '\uFEFFopen-sesame\r\n\r\n');
  const proxy = await startProxy(t, {
    upstream: SAMPLE,
    config: `[server]\napi_key_file = ${file}`,
  });
  const callWith = (key) =>
    modernClient(proxy, { headers: { authorization: `Bearer ${key}` } }).call('chain_height');
  assert.equal((await callWith('open-sesame')).status, 200);
  assert.equal((await callWith('open')).status, 401);
});

test("the child runs in its directory, without the proxy's key", async (t) => {
  const dir = tempDir(t);
  await startProxy(t, {
    env: { PROXY_KEY: 'k', NODE_URL: 'a b', INVOCATION_ID: '1' },
    config: [
      '[server]',
      'api_key = ${PROXY_KEY}',
      '[upstream]',
      `command = sh -c 'env >seen; exec "$@"' sh ${SAMPLE.command}`,
      `directory = ${dir}`,
      'env = ADDED=${NODE_URL}!',
    ].join('\n'),
  });
  const seen = readFileSync(join(dir, 'seen'), 'utf8').split('\n');
  const ours = seen.filter((line) => /^(PROXY_KEY|NODE_URL|INVOCATION_ID|ADDED)=/.test(line));
  assert.deepEqual(ours.sort(), ['ADDED=a b!', 'NODE_URL=a b']);
});

test('a new login keeps the cache, and another node does not share it', async (t) => {
  const proxy = await startProxy(t, {
    upstream: SAMPLE,
    args: ['--ttl', '1h'],
    env: { NODE_URL: 'a', SSH_TTY: '1', INVOCATION_ID: '1' },
  });
  const outcome = async () => (await modernClient(proxy).call('chain_height')).outcome;
  assert.equal(await outcome(), 'miss');
  await proxy.restart({ env: { NODE_URL: 'a', SSH_TTY: '2', INVOCATION_ID: '2' } });
  assert.equal(await outcome(), 'hit');
  await proxy.restart({ env: { NODE_URL: 'b' } });
  assert.equal(await outcome(), 'miss');
});
