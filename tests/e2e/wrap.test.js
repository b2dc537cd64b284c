// `wrap` and `unwrap`, on settings as the clients' manuals show them and as people keep them.
import assert from 'node:assert/strict';
import { chmodSync, linkSync, lstatSync, mkdirSync, readFileSync, readdirSync, realpathSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { Inbox, httpUpstream, launch, listen, onLines, run, runProxy, seeded, startProxy, stdioUpstream, tempDir } from './support/index.js';

const PROXY = realpathSync(process.env.PROXY);

function settingsFile(t, content, name = 'mcp.json') {
  const home = tempDir(t);
  const path = join(home, name);
  writeFileSync(path, typeof content === 'string' || Buffer.isBuffer(content) ? content : JSON.stringify({ mcpServers: content }, null, 2));
  const command = (word) => (...flags) => runProxy([word, ...flags, path], { cwd: home, env: { HOME: home } });
  const text = () => readFileSync(path, 'utf8');
  // JSON with comments and trailing commas is JavaScript.
  const parsed = () => new Function(`return (${text()}\n)`)();
  return { home, path, text, parsed, servers: () => parsed().mcpServers, wrap: command('wrap'), unwrap: command('unwrap') };
}

async function succeeds(running) {
  const { status, stdout, stderr } = await running;
  assert.equal(status, 0, stderr);
  return stdout;
}

// Starts an entry as a client would, and calls a tool.
async function callThrough(t, { command, args, env, cwd }, home, name) {
  const child = launch(t, [command, ...args], { env: { HOME: home, XDG_CACHE_HOME: undefined, ...env }, cwd });
  const replies = new Inbox('the replies');
  onLines(child.stdout, (line) => replies.push(JSON.parse(line)));
  const send = (message) => child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
  send({ id: 1, method: 'initialize', params: { protocolVersion: '2025-11-25', capabilities: {}, clientInfo: { name: 'test', version: '1' } } });
  await replies.next(({ id }) => id === 1);
  send({ method: 'notifications/initialized' });
  send({ id: 2, method: 'tools/call', params: { name, arguments: {} } });
  return (await replies.next(({ id }) => id === 2)).result.content[0].text;
}

const AS_KEPT = `\ufeff// My servers. "mcpServers": {"not": {"command": "this"}}
{
\t"inputs": [{"id": "key", "type": "promptString", "password": true},],
\t"big": 9223372036854775809, "text": "/* no comment */ \\u00e9 \\" //",
\t"servers": {
\t\t"files": {
\t\t\t"type": "stdio",
\t\t\t"command": "npx", // by npm
\t\t\t"args": [
\t\t\t\t// the package
\t\t\t\t"-y", "files", "--", "\${workspaceFolder}",
\t\t\t],
\t\t\t"env": {"KEY": "\${input:key}"}, "cwd": "/srv",
\t\t},
\t\t"bare": {
\t\t\t"command": "\\/opt/My App/s\\u0065rver" // no arguments
\t\t},
\t\t"empty": {"args": [], "command": "e"},
\t\t"spaced": { "command" : "s" , "args" : [ /* none */ ] },
\t\t"remote": {"type": "http", "url": "http://127.0.0.1:1/mcp", "headers": {
\t\t\t"Authorization": "Bearer \${input:key}", // asked for once
\t\t}},
\t},
}`;

test('wrap changes only the entries, and unwrap gives every byte back', async (t) => {
  for (const original of [AS_KEPT, AS_KEPT.replaceAll('\n', '\r\n')]) {
    const file = settingsFile(t, original);
    assert.match(await succeeds(file.wrap('--max-tokens', '4000')), /^files: wrapped\n(\w+: wrapped\n){4}Saved /);
    const { files, bare, empty, spaced } = file.parsed().servers;
    const flags = ['--stdio', '--max-tokens', '4000', '--'];
    assert.deepEqual(files, { type: 'stdio', command: PROXY, args: [...flags, 'npx', '-y', 'files', '--', '${workspaceFolder}'], env: { KEY: '${input:key}' }, cwd: '/srv' });
    assert.deepEqual([bare, empty, spaced].map(({ args }) => args), ['/opt/My App/server', 'e', 's'].map((command) => [...flags, command]));
    assert.ok(file.text().startsWith(original.slice(0, original.indexOf('"npx"'))));
    assert.equal(/[^\r]\n/.test(file.text()), !original.includes('\r'));

    const once = file.text();
    assert.match(await succeeds(file.wrap('--max-tokens=4000')), /is unchanged/);
    await succeeds(file.wrap('--read-ttl', '1m'));
    assert.equal(file.text(), once.replaceAll('"--max-tokens", "4000"', '"--read-ttl", "1m"'));
    await succeeds(file.unwrap());
    assert.equal(file.text(), original);
  }
});

test('any layout comes back, and any entry unwraps after it has been laid out anew', async (t) => {
  const below = seeded(31);
  const pick = (...choices) => choices[below(choices.length)];
  const gap = () => pick('', '', ' ', '  ', '\n', '\r\n\t', '/* "a", ] */', ' // b, }\n', '\n  /**/ ');
  const list = (items, [open, close]) => open + items.map((item) => gap() + item + gap()).join(',') + (items.length > 0 ? pick('', ',') : '') + gap() + close;
  const shuffled = (items) => items.map((item) => [below(99), item]).sort(([a], [b]) => a - b).map(([, item]) => item);
  const layOut = (value) => {
    if (typeof value !== 'object') return JSON.stringify(value);
    if (Array.isArray(value)) return list(value.map(layOut), '[]');
    return list(shuffled(Object.entries(value)).map(([name, member]) => `"${name}"${gap()}:${gap()}${layOut(member)}`), '{}');
  };
  const entry = () =>
    pick(
      { command: 'a', ...pick({}, { args: [] }, { args: ['--', '//'] }), ...pick({}, { env: { A: 'b' } }) },
      { url: '${URL}', headers: { Authorization: 'a', ...pick({}, { B: 'c' }) }, ...pick({}, { type: 'sse' }) },
    );
  const servers = Object.fromEntries(Array.from({ length: 400 }, (_, i) => [`s${i}`, entry()]));
  const original = layOut({ mcpServers: servers });
  const file = settingsFile(t, original);
  assert.doesNotMatch(await succeeds(file.wrap()), /left alone/);
  await succeeds(file.wrap('--no-cache'));
  const wrapped = file.parsed();
  await succeeds(file.unwrap());
  assert.equal(file.text(), original);

  writeFileSync(file.path, layOut(wrapped));
  await succeeds(file.wrap('--ttl', '1m'));
  await succeeds(file.unwrap());
  const withArgs = (all) => Object.keys(servers).map((name) => ({ args: [], ...all[name] }));
  assert.deepEqual(withArgs(file.servers()), withArgs(servers));
});

test('unwrap keeps later edits, also after a client has rewritten the file', async (t) => {
  const headers = { 'X-Api-Key': 'old' };
  const file = settingsFile(t, { a: { command: 'a' }, b: { command: 'b', args: ['1'] }, c: { url: 'http://127.0.0.1:1/', headers } });
  await succeeds(file.wrap());
  const servers = file.servers();
  servers.a.args.push('--added');
  servers.b.env = { A: 'b' };
  servers.b.args.splice(1, 0, '--ttl', '5m');
  servers.c.env['ERGO_MCP_PROXY_HEADER_X-Api-Key'] = 'new';
  servers.d = { command: 'd' };
  const sorted = (_, value) => (value.constructor === Object ? Object.fromEntries(Object.entries(value).sort()) : value);
  writeFileSync(file.path, JSON.stringify({ mcpServers: servers }, sorted, 4).replace('"--ttl",', '"--ttl", // mine'));
  await succeeds(file.unwrap());
  assert.deepEqual(file.servers(), {
    a: { command: 'a', args: ['--added'] },
    b: { command: 'b', args: ['1'], env: { A: 'b' } },
    c: { url: 'http://127.0.0.1:1/', headers: { 'X-Api-Key': 'new' } },
    d: { command: 'd' },
  });
  assert.match(file.text(), /\/\/ mine/);
});

test('--only picks entries, in every project, and --dry-run shows the change without secrets', async (t) => {
  const remote = { url: 'http://127.0.0.1:1/?key=hush', headers: { Authorization: 'hush' } };
  const original = JSON.stringify({ mcpServers: { a: { command: 'a', env: { K: 'hush' } }, b: { command: 'b' }, remote }, projects: { '/p': { mcpServers: { a: { command: 'pa' } } } } });
  const file = settingsFile(t, original);
  const shown = await succeeds(file.wrap('--dry-run', '--only', 'a', '--only', 'remote'));
  assert.ok(shown.includes(`a in /p: would be wrapped\n  - "command": "pa"\n  + "command": "${PROXY}", "args": ["--stdio","--","pa"]\n`), shown);
  assert.doesNotMatch(shown, /hush|^b:/m);
  const unknown = await file.wrap('--only', 'a', '--only', 'c');
  assert.equal(unknown.status, 2);
  assert.match(unknown.stderr, /no server "c" \(it has "a", "b"/);
  assert.equal(file.text(), original);

  await succeeds(file.wrap('--only', 'a'));
  const { mcpServers, projects } = file.parsed();
  assert.deepEqual([mcpServers.a, mcpServers.b, projects['/p'].mcpServers.a].map(({ command }) => command), [PROXY, 'b', PROXY]);
});

test('a wrapped server gets its arguments, environment and directory, and a relative -c holds', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { height: '{"height": 7}' } });
  const [command, ...args] = upstream.argv;
  const cwd = realpathSync(tempDir(t));
  const file = settingsFile(t, { mine: { command, args, env: { KEY: 'hush', LOGS_DIRECTORY: '/its/logs' }, cwd } });
  writeFileSync(join(file.home, 'my.conf'), '[endpoint *]\nnormalize = on\nformat = json\n');
  await succeeds(file.wrap('-c', 'my.conf'));
  assert.match(await callThrough(t, file.servers().mine, file.home, 'height'), /"data":\{"height":7\},"meta"/);
  assert.deepEqual([upstream.child.env.KEY, upstream.child.env.LOGS_DIRECTORY, upstream.child.cwd], ['hush', '/its/logs', cwd]);
});

test('a remote server gets its headers, and no secret is on a command line', async (t) => {
  const upstream = await httpUpstream(t, { tools: { height: '{"height": 7}' } });
  const headers = { Authorization: 'Bearer hush', 'X-Region': 'a: b', Accept: 'application/json' };
  const file = settingsFile(t, { mine: { type: 'http', url: `${upstream.url}?key=hush`, headers } });
  await succeeds(file.wrap());
  const { mine } = file.servers();
  assert.equal(mine.type, 'stdio');
  assert.doesNotMatch(mine.args.join(' '), /hush|127/);
  assert.match(await callThrough(t, mine, file.home, 'height'), /"height": ?7/);
  const [call] = upstream.calls('height');
  assert.deepEqual([call.headers.authorization, call.headers['x-region']], ['Bearer hush', 'a: b']);
});

test('a header that cannot be sent is named', async (t) => {
  const env = { HOME: tempDir(t), XDG_CACHE_HOME: undefined, ERGO_MCP_PROXY_URL: (await httpUpstream(t)).url, ERGO_MCP_PROXY_HEADER_Accept: 'text/html' };
  const { stderr } = await runProxy(['--stdio', '--url-from-env'], { env, input: '' });
  assert.match(stderr, /^warning: the header Accept is not sent/m);
});

test('a remote entry is judged by what it says, and no server is asked', async (t) => {
  const { origin: url } = await listen(t, () => assert.fail('wrap made a request'));
  const far = 'https://mcp.invalid/mcp';
  const open = {
    a: { url },
    b: { type: 'sse', url, headers: {} },
    c: { httpUrl: url, trust: true },
    d: { url, type: 'streamable-http', disabled: true },
    e: { serverUrl: url },
    f: { url: far, headers: { authorization: '${input:key}' }, oauth: { enabled: false } },
    g: { httpUrl: far, headers: { 'X-Region': 'eu', 'CF-Access-Client-Secret': '$SECRET' } },
  };
  const others = {
    bare: { type: 'http', url: far },
    region: { url: far, headers: { 'X-Region': 'eu', Authorization: '' } },
    oauth: { url, oauth: { clientId: 'x' }, headers: { 'X-Api-Key': 'k' } },
    cursor: { url, auth: { CLIENT_ID: 'x' } },
    google: { httpUrl: url, authProviderType: 'google_credentials' },
    helper: { type: 'http', url, headersHelper: 'get-token' },
    variable: { url: '${BASE}/mcp' },
  };
  const file = settingsFile(t, { ...open, ...others });
  const original = file.text();
  const said = await succeeds(file.wrap());
  for (const name of Object.keys(open)) assert.equal(file.servers()[name].command, PROXY, name);
  for (const [name, entry] of Object.entries(others)) {
    assert.deepEqual(file.servers()[name], entry);
    assert.match(said, new RegExp(`^${name}: left alone: the client (signs|may sign) in`, 'm'));
  }
  await succeeds(file.unwrap());
  assert.equal(file.text(), original);
});

test("an entry whose list of tools would hide the proxy's is pointed out", async (t) => {
  const file = settingsFile(t, { a: { command: 'a', includeTools: ['get'] }, b: { command: 'b', includeTools: ['proxy_read_more'] } });
  assert.match(await succeeds(file.wrap('--max-tokens', '4000')), /^a: wrapped\n {2}Add "proxy_read_more".*\nb: wrapped\nSaved/);
});

test('an entry that the proxy would break is left alone, with the reason', async (t) => {
  const cases = [
    [{ command: 'npx -y server' }, /move them to "args"/],
    [{ command: '${workspaceFolder}/server --stdio' }, /move them to "args"/],
    [{ command: 'C:\\node\\npx.cmd' }, /Windows/],
    [{ command: 'a', args: 'b' }, /not a list/],
    [{ command: 'a', sandboxEnabled: true }, /sandbox/],
    [{ command: 'node', dev: { debug: { type: 'node' } } }, /debugger/],
    [{ type: 'ws', url: 'ws://127.0.0.1:1' }, /"type"/],
    [{ type: 'http', url: 'unix:///run/a.sock' }, /not HTTP/],
    [{ command: 'ergo-mcp-proxy', args: ['--stdio', '-c', '/my.conf'] }, /file of your own/],
    [null, /either a "command" or a "url"/],
  ];
  const file = settingsFile(t, Object.fromEntries(cases.map(([entry], i) => [`s${i}`, entry])));
  const original = file.text();
  const lines = (await succeeds(file.wrap())).split('\n');
  cases.forEach(([, reason], i) => assert.match(lines[i], reason));
  await succeeds(file.unwrap());
  assert.equal(file.text(), original);
});

test('an entry that was wrapped by hand is changed only by name, and then gets the --stdio that it lacked', async (t) => {
  const file = settingsFile(t, { a: { command: 'ergo-mcp-proxy', args: ['--ttl', '1m', '--', 'a', '--', 'b'] } });
  const original = file.text();
  for (const change of [file.wrap, file.unwrap]) {
    assert.match(await succeeds(change()), /^a: left alone: .* --only/);
    assert.equal(file.text(), original);
  }
  await succeeds(file.wrap('--no-cache', '--only', 'a'));
  assert.deepEqual(file.servers().a, { command: 'ergo-mcp-proxy', args: ['--stdio', '--no-cache', '--', 'a', '--', 'b'] });
  await succeeds(file.unwrap('--only', 'a'));
  assert.deepEqual(file.servers().a, { command: 'a', args: ['--', 'b'] });
});

test('the file is replaced whole, with its mode, behind a symbolic link', async (t) => {
  const file = settingsFile(t, { a: { command: 'a' } });
  chmodSync(file.path, 0o640);
  const link = join(tempDir(t), 'link.json');
  symlinkSync(file.path, link);
  const { ino } = statSync(file.path);
  await succeeds(runProxy(['wrap', link]));
  assert.ok(lstatSync(link).isSymbolicLink());
  assert.equal(file.servers().a.command, PROXY);
  assert.equal(statSync(file.path).mode & 0o777, 0o640);
  assert.notEqual(statSync(file.path).ino, ino);
  assert.deepEqual(readdirSync(file.home), ['mcp.json']);
});

test('a hard link that is left behind is pointed out', async (t) => {
  const file = settingsFile(t, { a: { command: 'a' } });
  linkSync(file.path, join(file.home, 'other.json'));
  const { status, stderr } = await file.wrap();
  assert.deepEqual([status, file.servers().a.command], [0, PROXY]);
  assert.match(stderr, /other hard links/);
});

test('a file that cannot be written stays as it was, with nothing beside it', async (t) => {
  const asUser = process.getuid() === 0 ? ['setpriv', '--bounding-set=-dac_override'] : [];
  for (const [wrapper, fileMode, directoryMode, cause] of [
    [asUser, 0o444, 0o700, /cannot write \/.*Permission denied/],
    [asUser, 0o644, 0o500, /in the directory of .*Permission denied/],
    [['prlimit', '--fsize=10'], 0o644, 0o700, /too large/],
  ]) {
    const file = settingsFile(t, { a: { command: 'a' } });
    const original = file.text();
    chmodSync(file.path, fileMode);
    chmodSync(file.home, directoryMode);
    const { status, stdout, stderr } = await run([...wrapper, PROXY, 'wrap', file.path]);
    chmodSync(file.home, 0o700);
    assert.deepEqual([status, stdout, file.text(), readdirSync(file.home)], [1, '', original, ['mcp.json']]);
    assert.match(stderr, cause);
  }
});

test('a file that cannot be read stays as it was, with the line and the cause', async (t) => {
  for (const [content, cause] of [
    ['{"mcpServers": {\r\n"a": {"command": "a"}\r\n"b": {}}}', /mcp.json:3: a comma/],
    ['{\n/* open "a",]\n}', /:2: a comment is not closed/],
    ['{"mcpServers":\n{"a": {"command": "C:\\x"}}}', /:2: a backslash/],
    ['{\n\n"mcpServers": {', /:3: it ends before/],
    ['{"a": "b\n}', /:1: a string is not closed/],
    ['{"a": [,]}', /:1: .* column 8/],
    ['', /:1: it is empty/],
    [Buffer.from('\ufeff{}', 'utf16le'), /UTF-16/],
  ]) {
    const file = settingsFile(t, content);
    const { status, stderr } = await file.wrap();
    assert.equal(status, 1);
    assert.match(stderr, cause);
    assert.deepEqual(readFileSync(file.path), Buffer.from(content));
  }
});

test('flags that the proxy would refuse, or that would mix servers up, change nothing', async (t) => {
  const file = settingsFile(t, { a: { command: 'a' }, b: { command: 'b' } });
  const original = file.text();
  writeFileSync(join(file.home, 'one.conf'), '[cache]\nnamespace = one\n');
  for (const [flags, cause] of [[['--ttl', 'soon'], /not a duration/], [['--max-tokens', 'x'], /--max-tokens/], [['--listen', '127.0.0.1:0'], /not an option for wrap/], [['-c', 'one.conf'], /--only/]]) {
    const { status, stderr } = await file.wrap(...flags);
    assert.deepEqual([status, file.text()], [2, original]);
    assert.match(stderr, cause);
  }
});

test("for Codex's TOML it says what to type", async (t) => {
  const original = '[mcp_servers.a]\ncommand = "a"\n';
  const file = settingsFile(t, original, 'config.toml');
  const { status, stdout, stderr } = await file.wrap('--max-tokens', '4000');
  assert.deepEqual([status, file.text()], [1, original]);
  assert.match(stderr, /TOML/);
  assert.ok(stdout.includes(`command = "${PROXY}"\n  args = ["--stdio", "--max-tokens", "4000", "--", `), stdout);
});

test('with no file it lists those of this user and directory', async (t) => {
  const home = join(realpathSync(tempDir(t)), 'a [home]');
  const cwd = join(home, 'project');
  const names = ['.config/Claude/claude_desktop_config.json', '.claude.json', 'project/.mcp.json', '.codex/config.toml', '.cursor/mcp.json', 'project/.gemini/settings.json', '.config/Code/User/mcp.json', '.config/Code/User/profiles/7/mcp.json', 'project/.vscode/mcp.json'];
  const content = '{"mcpServers": {"a": {"command": "a"}}}';
  const paths = names.map((name) => join(home, name));
  for (const path of paths) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content);
  }
  const env = { HOME: home, XDG_CONFIG_HOME: undefined, CLAUDE_CONFIG_DIR: undefined, CODEX_HOME: undefined, GEMINI_CLI_HOME: undefined };
  const listed = await succeeds(runProxy(['wrap'], { cwd, env }));
  assert.deepEqual([...listed.matchAll(/ (\/.*) {2}\(1 server, 0 wrapped\)/g)].map(([, path]) => path), paths);
  for (const path of paths) assert.equal(readFileSync(path, 'utf8'), content);
});

test('a client that forgot --stdio is told so, and other input stays unread', async (t) => {
  const upstream = await stdioUpstream(t);
  const requests = ['server/discover', 'initialize'].map((method, id) => `${JSON.stringify({ jsonrpc: '2.0', id, method })}\n`).join('');
  const argv = [PROXY, '--listen', '127.0.0.1:0', '--cache-dir', tempDir(t), ...upstream.args];
  for (const wrapper of [[], ['sh', '-c', 'cat | "$@"', '-']]) { // a socket, and a pipe
    const { status, stdout, stderr } = await run([...wrapper, ...argv], { input: requests });
    assert.equal(status, 2, stderr);
    const replies = stdout.trim().split('\n').map((line) => JSON.parse(line));
    assert.deepEqual(replies.map(({ id, error }) => [id, /add --stdio/.test(error.message)]), [[0, true], [1, true]]);
  }

  const script = 'echo "next server" | { exec 3<&0; "$@" <&3 & echo "pid $!" >&2; wait $!; cat >&2; }';
  const proxy = await startProxy(t, { upstream, wrapper: ['sh', '-c', script, '-'] });
  process.kill(Number((await proxy.log.next(/^pid /)).slice(4)));
  await proxy.log.next('next server');
  await proxy.child.exit();
});
