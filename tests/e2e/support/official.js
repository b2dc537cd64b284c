// The official TypeScript SDKs. The era 'legacy' is @modelcontextprotocol/sdk; 'modern' is
// @modelcontextprotocol/client or /server held to 2026-07-28, so that neither can fall back.
// A transport is 'http', 'sse' (legacy only) or 'stdio'; KINDS lists the five combinations.
//
//   await officialClient(t, target, {era, transport, capabilities, headers, handlers})
//     → the SDK's Client, connected. `target` has `url`, or `argv` for stdio. `handlers` answer
//       the server's requests: {'sampling/createMessage': (request) => result}. Added to it:
//       call(name, args, requestOptions), the same in both SDKs, and allTools(), over all pages
//   await clientThroughProxy(t, proxyOptions, clientOptions)
//     → the same, behind a new proxy, which over stdio the SDK launches itself
//   await officialServer(t, {era, transport, tls, json})
//     → an upstream for startProxy(), with the tools of official-server.js
//   EVERYTHING   @modelcontextprotocol/server-everything, as a stdio upstream
import { randomUUID } from 'node:crypto';
import * as modern from '@modelcontextprotocol/client';
import * as modernStdio from '@modelcontextprotocol/client/stdio';
import { toNodeHandler } from '@modelcontextprotocol/node';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { SSEClientTransport } from '@modelcontextprotocol/sdk/client/sse.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { SSEServerTransport } from '@modelcontextprotocol/sdk/server/sse.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import * as types from '@modelcontextprotocol/sdk/types.js';
import { createMcpHandler } from '@modelcontextprotocol/server';
import { buildServer } from './official-server.js';
import { assertSanitary, nodeUpstream, proxyCommand, repoPath, startProxy } from './proxy.js';
import { defer, listen } from './scope.js';
import { CLIENT_INFO, MODERN } from './wire.js';

export const KINDS = [
  { era: 'legacy', transport: 'http' },
  { era: 'legacy', transport: 'sse' },
  { era: 'legacy', transport: 'stdio' },
  { era: 'modern', transport: 'http' },
  { era: 'modern', transport: 'stdio' },
];

export const EVERYTHING = nodeUpstream(
  repoPath('tests/node_modules/@modelcontextprotocol/server-everything/dist/index.js'),
  'stdio',
);

const REQUEST_SCHEMAS = {
  'sampling/createMessage': types.CreateMessageRequestSchema,
  'elicitation/create': types.ElicitRequestSchema,
  'roots/list': types.ListRootsRequestSchema,
};

const sdks = {
  legacy: {
    create: (capabilities) => new Client(CLIENT_INFO, { capabilities }),
    http: StreamableHTTPClientTransport,
    sse: SSEClientTransport,
    stdio: StdioClientTransport,
    handlerKey: (method) => REQUEST_SCHEMAS[method],
    callTool: (client, params, options) => client.callTool(params, undefined, options),
  },
  modern: {
    create: (capabilities) =>
      new modern.Client(CLIENT_INFO, {
        capabilities,
        versionNegotiation: { mode: { pin: MODERN } },
      }),
    http: modern.StreamableHTTPClientTransport,
    stdio: modernStdio.StdioClientTransport,
    handlerKey: (method) => method,
    callTool: (client, params, options) => client.callTool(params, options),
  },
};

function stdioTransport(t, sdk, [command, ...args]) {
  const transport = new sdk.stdio({ command, args, env: process.env, stderr: 'pipe' });
  let stderr = '';
  transport.stderr.on('data', (chunk) => (stderr += chunk));
  defer(t, () => assertSanitary(stderr));
  return transport;
}

export async function officialClient(t, target, options = {}) {
  const { era = 'legacy', transport = 'http', capabilities = {}, headers, handlers = {} } = options;
  const sdk = sdks[era];
  const client = sdk.create(capabilities);
  for (const [method, handler] of Object.entries(handlers)) {
    client.setRequestHandler(sdk.handlerKey(method), handler);
  }
  const link =
    transport === 'stdio'
      ? stdioTransport(t, sdk, target.argv)
      : new sdk[transport](new URL(transport === 'sse' ? 'sse' : 'mcp', `${target.url}/`), {
          requestInit: { headers },
        });
  defer(t, () => client.close());
  await client.connect(link);

  async function allTools(cursor) {
    const { tools, nextCursor } = await client.listTools(cursor && { cursor });
    return nextCursor ? [...tools, ...(await allTools(nextCursor))] : tools;
  }
  const call = (name, args = {}, more = {}) =>
    sdk.callTool(client, { name, arguments: args }, more);
  return Object.assign(client, { call, allTools });
}

export async function clientThroughProxy(t, proxyOptions, clientOptions) {
  const target =
    clientOptions.transport === 'stdio'
      ? { argv: proxyCommand(t, { ...proxyOptions, stdio: true }) }
      : await startProxy(t, proxyOptions);
  return officialClient(t, target, clientOptions);
}

function legacyHttpHandler(json) {
  const sessions = new Map();
  return async (request, response) => {
    const id = request.headers['mcp-session-id'];
    if (id && !sessions.has(id)) return response.writeHead(404).end();
    if (id) return sessions.get(id).handleRequest(request, response);
    const transport = new StreamableHTTPServerTransport({
      enableJsonResponse: json,
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (made) => sessions.set(made, transport),
    });
    await (await buildServer('legacy')).connect(transport);
    return transport.handleRequest(request, response);
  };
}

function legacySseHandler() {
  const sessions = new Map();
  return async (request, response) => {
    if (request.method === 'GET' && request.url === '/sse') {
      const transport = new SSEServerTransport('/messages', response);
      sessions.set(transport.sessionId, transport);
      return (await buildServer('legacy')).connect(transport);
    }
    const transport = sessions.get(request.url.split('sessionId=')[1]);
    return transport
      ? transport.handlePostMessage(request, response)
      : response.writeHead(404).end();
  };
}

function modernHttpHandler(t) {
  const handler = createMcpHandler(() => buildServer('modern'), { legacy: 'reject' });
  defer(t, () => handler.close());
  return toNodeHandler(handler);
}

export async function officialServer(t, { era = 'legacy', transport = 'http', tls, json } = {}) {
  if (transport === 'stdio')
    return nodeUpstream(repoPath('tests/e2e/support/official-server.js'), era);
  const legacyHandler = transport === 'sse' ? legacySseHandler : legacyHttpHandler;
  const { origin } = await listen(
    t,
    era === 'modern' ? modernHttpHandler(t) : legacyHandler(json),
    { tls },
  );
  const url = origin + (transport === 'sse' ? '/sse' : '/mcp');
  return { url, args: ['--url', url] };
}
