// Settings as people type them, and the commands that they try them with.
import assert from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { restClient, run, runProxy, SAMPLE, startProxy, tempDir } from './support/index.js';

function configFile(t, text) {
  const file = join(tempDir(t), 'proxy.conf');
  writeFileSync(file, text);
  return file;
}

test('a command may use ~/ and stand in quotes, and so may a program with a blank', async (t) => {
  const home = tempDir(t);
  mkdirSync(join(home, 'My App'));
  const script = `#!/bin/sh\necho "data in $DATA" >&2\nexec ${SAMPLE.command}\n`;
  for (const name of ['server', 'My App/server']) {
    writeFileSync(join(home, name), script, { mode: 0o755 });
  }
  for (const command of ['sh ~/server', '"sh ~/server"', '"~/My App/server"', '"./My App/server"']) {
    const proxy = await startProxy(t, {
      env: { HOME: home },
      config: `[upstream]\ncommand = ${command}\ndirectory = ~\nenv = DATA=~/data`,
    });
    await proxy.log.next(`data in ${home}/data`);
    assert.equal((await restClient(proxy).call('chain_height')).status, 200);
    await proxy.stop();
  }
});

test("check explains $HOME, and a client's list of servers", async (t) => {
  const home = await runProxy(['check', '-c', configFile(t, '[upstream]\ncommand = a $HOME/b')]);
  assert.match(home.stderr, /:2: command: \$HOME is taken as text.*\$\{HOME\}/);

  const list = JSON.stringify({ mcpServers: { a: { command: 'b', env: { K: 's3cret' } } } }, null, 2);
  const { status, stderr } = await runProxy(['-c', configFile(t, list)]);
  assert.equal(status, 2);
  assert.match(stderr, /^.*:1: .*mcpServers.*\[upstream\].*command = .*\n$/);
  assert.doesNotMatch(stderr, /s3cret/);
});

test('check and cache go on without the secrets of the service, which does not', async (t) => {
  const file = configFile(
    t,
    '[server]\napi_key_file = ${CREDENTIALS_DIRECTORY}/key\n' +
      `[upstream]\ncommand = ${SAMPLE.command}\nenv = KEY=\${ONLY_THE_SERVICE}`,
  );
  const flags = ['-c', file, '--cache-dir', tempDir(t)];
  for (const command of [['check'], ['check', '--connect']]) {
    const { status, stderr } = await runProxy([...command, ...flags]);
    assert.equal(status, 0, stderr);
    assert.match(stderr, /^warning: .*:2: .*CREDENTIALS_DIRECTORY.*\nwarning: .*:5: .*ONLY_THE/);
  }
  assert.equal((await runProxy(['cache', 'stats', ...flags])).status, 0);
  assert.equal((await runProxy(flags)).status, 2);

  const secretUrl = configFile(t, '[upstream]\nurl = ${ONLY_THE_SERVICE}');
  assert.match((await runProxy(['check', '-c', secretUrl])).stdout, /is valid\.\n/);
  const connect = await runProxy(['check', '-c', secretUrl, '--connect']);
  assert.equal(connect.status, 2);
  assert.match(connect.stderr, /without that variable/);
});

test('check --connect shows the last words of a child that dies, once', async (t) => {
  const file = configFile(
    t,
    `[upstream]\ncommand = sh -c 'seq 5000 >&2; echo "no module named $KEY" >&2; exit 1'\n` +
      'env = KEY=${NODE_KEY}',
  );
  const env = { NODE_KEY: 's3cret' };
  const { status, stderr } = await runProxy(['check', '-c', file, '--connect'], { env });
  assert.equal(status, 1);
  assert.match(stderr, /upstream: 5000\n.*no module named \*\*\*\nerror: .*exited with status 1/);
  assert.equal(stderr.match(/no module/g).length, 1);
});

test('check --connect is quiet when its reader leaves, but not when the disk is full', async (t) => {
  const file = configFile(t, `[upstream]\ncommand = ${SAMPLE.command}`);
  const check = (rest) =>
    run(['bash', '-o', 'pipefail', '-c', `"$PROXY" check -c "$0" --connect ${rest}`, file]);
  assert.deepEqual(await check('| head -1'), {
    status: 0,
    stdout: `${file} is valid.\n`,
    stderr: '',
  });
  const full = await check('>/dev/full');
  assert.equal(full.status, 1);
  assert.match(full.stderr, /cannot write to standard output/);
  assert.doesNotMatch(full.stderr, /directory/);
});

test('values that the file gave the child are blanked in what is logged for it', async (t) => {
  const chatter = 'echo "key=$KEY arg=$0" >&2; echo "noise $KEY"; printf "%0995d$KEY\\n" 0 >&2';
  const proxy = await startProxy(t, {
    env: { NODE_KEY: 's3cret-key', TOKEN: 's3cret-token' },
    config: `[upstream]\ncommand = sh -c '${chatter}; exec "$@"' \${TOKEN} ${SAMPLE.command}
      env = KEY=\${NODE_KEY}`,
  });
  await proxy.log.next('upstream: key=*** arg=***');
  await proxy.log.next('noise ***');
  await proxy.log.next(/0\*\*\*\.\.\. \(5 more bytes/);
  assert.doesNotMatch(proxy.log.items.join('\n'), /s3c/);
});

test('an inherited variable is blanked if its name says that it is a secret', async (t) => {
  const proxy = await startProxy(t, {
    env: { NODE_API_KEY: 's3cret-key', NODE_API: 'node.example' },
    config: `[upstream]
      command = sh -c 'printenv NODE_API_KEY NODE_API | xargs >&2; exec "$@"' sh ${SAMPLE.command}`,
  });
  await proxy.log.next('upstream: *** node.example');
});
