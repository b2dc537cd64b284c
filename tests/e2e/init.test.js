// `init`: the file that it prints for scripted and for real servers, and that file in use.
import assert from 'node:assert/strict';
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import {
  httpUpstream,
  modernClient,
  repoPath,
  runProxy,
  SAMPLE,
  startProxy,
  stdioUpstream,
  tempDir,
} from './support/index.js';

const realServer = (name) => repoPath(`tests/node_modules/@modelcontextprotocol/server-${name}/dist/index.js`);

// Gives the file, and the rule that `check --connect` then finds for each tool, from elsewhere.
async function init(t, args, options) {
  const { status, stdout: config, stderr } = await runProxy(['init', ...args], options);
  assert.equal(status, 0, stderr);
  const file = join(tempDir(t), 'proxy.conf');
  writeFileSync(file, config);
  const checked = await runProxy(['check', '-c', file, '--connect'], { env: options?.env, cwd: '/' });
  assert.equal(checked.status, 0, checked.stderr + config);
  assert.doesNotMatch(checked.stderr, /warning|error/);
  const lines = checked.stdout.split('\n\n')[0].split('\n').slice(2);
  const rules = Object.fromEntries(lines.map((line) => /^(.*?) {2,}(.*)/.exec(line).slice(1)));
  const section = (name) => config.split('\n\n').find((text) => text.startsWith(`[endpoint ${name}]`));
  return { config, rules, section };
}

test('reads get a lifetime, writes none, and doubtful tools a mark', async (t) => {
  const reads = ['get_user', 'weather'];
  const writes = ['delete_user', 'get_or_create_user', 'list_reaper'];
  const doubtful = ['frobnicate', 'run_query', 'get_wallet', 'get_current_time', 'get_ticket', 'drop_all'];
  const upstream = await httpUpstream(t, {
    tools: Object.fromEntries([...reads, ...writes, ...doubtful].map((name) => [name, '1'])),
    definitions: {
      weather: { annotations: { readOnlyHint: true } },
      drop_all: { annotations: { readOnlyHint: true } },
      list_reaper: { annotations: { readOnlyHint: false } },
      get_ticket: { description: 'Creates a ticket.' },
    },
    pageSize: 3,
  });
  const { config, rules, section } = await init(t, upstream.args);
  assert.equal(upstream.calls().length, 0);
  for (const name of reads) assert.match(rules[name], /^ttl 1m, max_tokens 3800$/);
  for (const name of writes) assert.match(rules[name], /^not cached.*writes on/);
  for (const name of doubtful) assert.match(rules[name], /^not cached, max_tokens/);
  for (const name of Object.keys(rules)) assert.equal(section(name).includes('DECIDE'), doubtful.includes(name));

  const client = modernClient(await startProxy(t, { config }));
  const outcomes = [];
  for (const name of ['get_user', 'get_user', 'delete_user', 'get_user'])
    outcomes.push((await client.call(name)).outcome);
  assert.deepEqual(outcomes, ['miss', 'hit', 'bypass', 'miss']);
});

test("the server's text cannot become configuration", async (t) => {
  const attack = ']\n[endpoint frobnicate]\rttl = 9d\r\n[server]\napi_key = x\n#';
  const quotable = ['get a,b', 'get \'"\\', 'get_${HOME}$HOME$${', '#get', 'get] é', 'get ; x'];
  const unnamable = [`get${attack}`, '*', 'frob*', '[f]robnicate', 'frobnicate\0get'];
  const names = [...quotable, ...unnamable];
  const definition = { description: `\u001b[2J\r${attack}`, annotations: { readOnlyHint: true } };
  const upstream = await stdioUpstream(t, {
    tools: Object.fromEntries([...names, 'frobnicate'].map((name) => [name, '1'])),
    definitions: Object.fromEntries(names.map((name) => [name, definition])),
  });
  const { config, rules } = await init(t, upstream.args);
  for (const name of quotable) assert.match(rules[name], /^ttl 1m/, name);
  const cached = Object.keys(rules).filter((name) => rules[name].startsWith('ttl'));
  assert.deepEqual(cached, quotable);
  assert.equal(config.match(/DECIDE: no section can name/g).length, unnamable.length);
  assert.doesNotMatch(config, /^\s*(api_key|ttl = 9d)|[^\P{Cc}\n]/mu);
});

test('the command runs from the file as it did from the shell', async (t) => {
  const cwd = join(tempDir(t), 'a "dir" #${x}');
  mkdirSync(cwd);
  symlinkSync(SAMPLE.argv[1], join(cwd, 'server.js'));
  const words = ['a b', "it's", '"q"', '', '~', 'x=~/y', '#c', '${HOME}', '$HOME', '$${', 'back\\', '[1]', 'é,'];
  const guard = `if (JSON.stringify(process.argv.slice(2)) !== ${JSON.stringify(JSON.stringify(words))}) process.exit(1);
    await import('./server.js');`;
  writeFileSync(join(cwd, 'main.mjs'), guard);
  assert.ok((await init(t, ['--', process.execPath, 'main.mjs', ...words], { cwd })).rules.chain_height);

  writeFileSync(join(cwd, 'my server'), `#!/bin/sh\nexec "${process.execPath}" server.js`, { mode: 0o755 });
  assert.ok((await init(t, ['--', './my server'], { cwd })).rules.chain_height);
});

test('with the real filesystem server, a file comes as it is and a write shows at once', async (t) => {
  const cwd = tempDir(t);
  const path = join(cwd, 'notes.md');
  writeFileSync(path, '# Error: 404\r\n- a: 1\n');
  const { config, rules } = await init(t, ['--', process.execPath, realServer('filesystem'), '.'], { cwd });
  assert.match(rules.list_directory, /^ttl 10s/);
  for (const name of ['write_file', 'edit_file', 'move_file', 'create_directory'])
    assert.match(rules[name], /^not cached/);

  const client = modernClient(await startProxy(t, { config, defaults: true }));
  const read = async () => (await client.call('read_text_file', { path })).result.content[0].text;
  assert.equal(await read(), '# Error: 404\r\n- a: 1\n');
  await client.call('write_file', { path, content: 'new' });
  assert.equal(await read(), 'new');
});

test('without a tool list, nothing is printed', async () => {
  for (const [args, status, message] of [
    [[], 2, /needs the server/],
    [['server'], 2, /after "--"/],
    [['--'], 2, /command is missing/],
    [['--url', 'ftp://x'], 2, /not an HTTP/],
    [['--', 'sh', '-c', 'a\nb'], 2, /line break/],
    [['--', 'sh', '-c', 'echo no database >&2'], 1, /no database.*cannot read the upstream's tools/s],
  ]) {
    const outcome = await runProxy(['init', ...args]);
    assert.deepEqual([outcome.status, outcome.stdout], [status, ''], outcome.stderr);
    assert.match(outcome.stderr, message);
  }
});
