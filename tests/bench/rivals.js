// The servers that the proxy is measured beside, each on loopback with its own directory.
//
// nginx and Varnish cache POSTs by path and body, in front of an origin that gives the bytes of the
// proxy's own replies. They do less than the proxy: a request with another id would miss.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import {
  eventually,
  launch,
  legacyClient,
  listen,
  rawSocket,
  repoPath,
  scoped,
  tempDir,
} from '../e2e/support/index.js';
import { KB } from './document.js';
import { LOAD_CORE, pinned, SERVER_CORE, withChildren } from './machine.js';
import { mcpFace, upstreamArgv } from './subject.js';

const freePort = () => scoped(async (t) => (await listen(t)).port);

// `prepare(dir, port)` writes what the server needs and gives its command.
async function startServer(t, prepare) {
  const port = await freePort();
  const child = launch(t, [...pinned(SERVER_CORE), ...prepare(tempDir(t), port)]);
  child.stdout.resume();
  const server = {
    url: `http://127.0.0.1:${port}`,
    pid: child.pid,
    pids: () => withChildren(child.pid),
  };
  const accepts = () => scoped((probe) => rawSocket(probe, server)).catch(() => false);
  let ended;
  child.log.closed.then((reason) => (ended = reason));
  await eventually(async () => ended || accepts());
  assert.ok(!ended, `a server did not start (${ended}):\n${child.log.tail()}`);
  return server;
}

function written(dir, name, content) {
  writeFileSync(join(dir, name), content);
  return join(dir, name);
}

// Serves whatever `body` is when it is asked.
export async function startOrigin(t) {
  const origin = { calls: 0, body: '' };
  const { port } = await listen(t, async (request, response) => {
    await text(request);
    origin.calls++;
    response.setHeader('content-type', 'application/json').end(origin.body);
  });
  return Object.assign(origin, { port, upstreamCalls: () => origin.calls });
}

// Each size gets what was measured best for it: copying small replies, sendfile for larger ones.
const nginxConfig = (dir, port, origin, bytes, tls) => `
daemon off;
${process.getuid() === 0 ? 'user root;' : ''}
worker_processes 1;
pid ${dir}/pid;
events { worker_connections 1024; multi_accept on; }
http {
  access_log off;
  server_tokens off;
  sendfile ${bytes > 16 * KB && !tls ? 'on' : 'off'};
  tcp_nopush on;
  keepalive_requests 1000000000;
  open_file_cache max=1000 inactive=1h;
  open_file_cache_valid 1h;
  ${['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((use) => `${use}_temp_path ${dir}/${use};`).join(' ')}
  proxy_cache_path ${dir}/cache keys_zone=replies:1m inactive=1h use_temp_path=off;
  server {
    listen 127.0.0.1:${port}${tls ? ' ssl' : ''};
    ${tls ? `ssl_certificate ${tls.certFile}; ssl_certificate_key ${tls.keyFile}; ssl_protocols TLSv1.2 TLSv1.3;` : ''}
    location / {
      proxy_pass http://127.0.0.1:${origin.port};
      proxy_cache replies;
      proxy_cache_methods POST;
      proxy_cache_key $request_uri|$request_body;
      proxy_cache_valid 200 1h;
    }
  }
}`;

export async function startNginx(t, origin, bytes, tls) {
  const server = await startServer(t, (dir, port) => [
    'nginx',
    '-p',
    dir,
    '-e',
    'stderr',
    '-c',
    written(dir, 'nginx.conf', nginxConfig(dir, port, origin, bytes, tls)),
  ]);
  if (tls) server.url = server.url.replace('http:', 'https:');
  return { ...server, upstreamCalls: origin.upstreamCalls };
}

const varnishConfig = (origin) => `vcl 4.1;
import std;
import bodyaccess;
backend origin { .host = "127.0.0.1"; .port = "${origin.port}"; }
sub vcl_recv { std.cache_req_body(8KB); return (hash); }
sub vcl_hash { hash_data(req.url); bodyaccess.hash_req_body(); return (lookup); }
sub vcl_backend_fetch { set bereq.method = "POST"; return (fetch); }
sub vcl_backend_response { set beresp.ttl = 1h; return (deliver); }
`;

export async function startVarnish(t, origin) {
  const server = await startServer(t, (dir, port) => [
    'varnishd',
    '-F',
    '-j',
    'none',
    '-T',
    'none',
    '-n',
    join(dir, 'work'),
    '-a',
    `127.0.0.1:${port}`,
    '-s',
    'malloc,256m',
    '-p',
    'thread_pools=1',
    '-f',
    written(dir, 'cache.vcl', varnishConfig(origin)),
  ]);
  return { ...server, upstreamCalls: origin.upstreamCalls };
}

export async function startFloor(t, program, body) {
  const head = `HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: ${Buffer.byteLength(body)}`;
  const server = await startServer(t, (dir, port) => [
    program,
    port,
    written(dir, 'reply', `${head}\r\n\r\n${body}`),
  ]);
  return { ...server, upstreamCalls: () => 0 };
}

// Like ours, its CPU time leaves out the upstream child's.
async function asMcpProxy(server) {
  const client = await legacyClient(server);
  const upstreamCalls = async () => (await client.call('tally')).envelope.documents;
  return { ...server, pids: () => [server.pid], upstreamCalls, face: mcpFace(client) };
}

// npm's mcp-proxy, without the store of past events that it keeps by default.
export async function startNpmProxy(t) {
  const server = await startServer(t, (_, port) => [
    process.execPath,
    repoPath('tests/node_modules/.bin/mcp-proxy'),
    '--host',
    '127.0.0.1',
    '--port',
    port,
    '--no-eventStore',
    '--',
    ...upstreamArgv(LOAD_CORE),
  ]);
  return asMcpProxy(server);
}

const PYTHON = process.env.FASTMCP_PYTHON ?? 'python3';

// Undefined if it is not installed.
export function fastMcpVersion() {
  const program = 'from importlib.metadata import version; print(version("fastmcp"))';
  const { status, stdout } = spawnSync(PYTHON, ['-c', program], { encoding: 'utf8' });
  return status === 0 ? stdout.trim() : undefined;
}

// FastMCP's proxy with its caching middleware, which keeps results in memory.
export async function startFastMcp(t) {
  const script = repoPath('tests/bench/fastmcp_cache.py');
  const server = await startServer(t, (_, port) => [
    ...['env', 'FASTMCP_CHECK_FOR_UPDATES=off', PYTHON, script, port],
    ...upstreamArgv(LOAD_CORE),
  ]);
  return asMcpProxy(server);
}
