// The proxy under test: the binary that $PROXY names.
//
//   const proxy = await startProxy(t, {
//     upstream,   anything with `args`: SAMPLE, or a scripted or official server
//     config,     the text of its configuration file
//     defaults,   true for the product's own defaults. Otherwise the file opens with
//                 FULL_ENVELOPES, since most scenarios read `meta`
//     args, env,  further flags and environment
//     cacheDir,   to share a cache; a fresh one by default
//     listen,     '127.0.0.1:0'; 'unix:PATH' works too, and null leaves it to the file
//     stdio,      true for --stdio: talk to it with stdioClient(proxy)
//     ready,      false not to wait for the upstream
//     binary,     another build than $PROXY
//     wrapper,    words before the binary, such as ['prlimit', '--nofile=64']
//   });
//
//   proxy.url, .port, .socketPath, .pid, .dir, .cacheDir, .configFile, .child (see process.js)
//   proxy.log                      an Inbox of this run's lines: await proxy.log.next(/^warning/)
//   await proxy.reload(config, expected = 'configuration reloaded')  → the log line
//   await proxy.restart(changes)   same cache and address; `changes` are options as above
//   await proxy.stop()             asserts exit status 0 and no sanitizer report; the end of the
//                                  test does this too
//   await proxy.crash()            SIGKILL; go on with proxy.start(changes)
//   await proxy.cache('purge', 'a*')   → {status, stdout, stderr}
//   await proxy.stored(headers)    once every answer so far is in the store. A reply goes out before
//                                  that, so wait before a stale answer, a `cache` command, a crash
//                                  or another proxy has to find it. `headers` are for an admin's key
//   await proxy.settle(...pending) once the proxy has read these requests (see http.js), as when
//                                  a second caller must have joined before the upstream answers
//
//   await runProxy(args, {env, cwd, input})   any command, to its end → {status, stdout, stderr}
//   proxyCommand(t, options)       the argv that startProxy would run, for others to launch
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { send } from './http.js';
import { launch, run } from './process.js';
import { defer, tempDir } from './scope.js';

export const repoPath = (path) => fileURLToPath(new URL(`../../../${path}`, import.meta.url));

// An upstream that the proxy starts: `args` for its command line, or `command` for its file.
export function nodeUpstream(...words) {
  const argv = [process.execPath, ...words];
  return { argv, args: ['--', ...argv], command: argv.map((word) => `"${word}"`).join(' ') };
}

export const SAMPLE = nodeUpstream(repoPath('tests/sample/server.js'));

export const FULL_ENVELOPES = '[endpoint *]\nnormalize = on\nformat = json\n';

function binary() {
  assert.ok(process.env.PROXY, 'set PROXY to the path of the ergo-mcp-proxy binary');
  return resolve(process.env.PROXY);
}

export function assertSanitary(stderr) {
  assert.ok(!/^==\d+==|^SUMMARY: \w+Sanitizer|: runtime error: /m.test(stderr), stderr);
}

export async function runProxy(args, options) {
  const outcome = await run([binary(), ...args], options);
  assertSanitary(outcome.stderr);
  return outcome;
}

class ProxyUnderTest {
  #t;
  #options;
  #running = false;
  #listing = Promise.resolve();

  constructor(t, options) {
    this.#t = t;
    this.#options = { config: '', args: [], wrapper: [], listen: '127.0.0.1:0', ...options };
    this.dir = tempDir(t);
    this.cacheDir = options.cacheDir ?? join(this.dir, 'cache');
    this.configFile = join(this.dir, 'proxy.conf');
  }

  get #fileFlags() {
    return ['-c', this.configFile, '--cache-dir', this.cacheDir];
  }

  get #place() {
    return { env: this.#options.env, cwd: this.dir };
  }

  #writeConfig() {
    const { config, defaults } = this.#options;
    writeFileSync(this.configFile, defaults ? config : FULL_ENVELOPES + config);
  }

  prepare() {
    const { wrapper, stdio, listen, args, upstream } = this.#options;
    this.#writeConfig();
    const face = stdio ? ['--stdio'] : listen === null ? [] : ['--listen', listen];
    return [...wrapper, this.#options.binary ?? binary(), ...this.#fileFlags, ...face, ...args, ...(upstream?.args ?? [])];
  }

  async start(changes) {
    const { stdio, ready = true } = Object.assign(this.#options, changes);
    this.child = launch(this.#t, this.prepare(), this.#place);
    this.pid = this.child.pid;
    this.log = this.child.log;
    if (!stdio) this.#locate(await this.log.next(/^info: listening on /));
    if (ready) await this.log.next(/^info: upstream ready: /);
    this.#running = true;
    defer(this.#t, () => this.stop());
    return this;
  }

  #locate(line) {
    const [, address] = /listening on (\S+)/.exec(line);
    this.#options.listen &&= address;
    this.socketPath = /^unix:(.*)/.exec(address)?.[1];
    this.url = `http://${this.socketPath ? 'localhost' : address}`;
    this.port = Number(new URL(this.url).port);
  }

  async #end(signal, expected) {
    if (!this.#running) return;
    this.#running = false;
    const status = await this.child.kill(signal);
    assertSanitary(this.log.items.join('\n'));
    assert.equal(status, expected, `the proxy ended with ${status}:\n${this.log.tail()}`);
  }

  stop() {
    return this.#end('SIGTERM', 0);
  }

  crash() {
    return this.#end('SIGKILL', 'SIGKILL');
  }

  async restart(changes) {
    await this.stop();
    return this.start(changes);
  }

  reload(config, expected = 'configuration reloaded') {
    this.#options.config = config;
    this.#writeConfig();
    process.kill(this.pid, 'SIGHUP');
    return this.log.next(expected);
  }

  cache(...words) {
    return runProxy(['cache', ...words, ...this.#fileFlags], this.#place);
  }

  // A listing waits for the writes before it. The proxy takes only a few listings at once.
  async stored(headers) {
    const list = () => send(this, { path: '/-/cache?endpoint=-', headers });
    const { status, text } = await (this.#listing = this.#listing.then(list, list));
    assert.equal(status, 200, text);
  }

  // One loop serves every connection. The first probe is accepted after the requests, and the
  // second is read at least one turn of the loop after the first.
  async settle(...pending) {
    await Promise.all(pending.map((request) => request.sent));
    await send(this, { path: '/healthz' });
    await send(this, { path: '/healthz' });
  }
}

export const startProxy = (t, options = {}) => new ProxyUnderTest(t, options).start();
export const proxyCommand = (t, options = {}) => new ProxyUnderTest(t, options).prepare();
