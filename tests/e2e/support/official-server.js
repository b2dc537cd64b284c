// One small server, built on either official SDK. `node official-server.js ERA` serves it over
// stdio; official.js serves it over HTTP.
//
//   tools      add {a, b} → structured {sum}; ticket → a text that differs at each call;
//              steps → two progress notifications; refuse → isError
//   resource   note://greeting
//   prompt     greet {name}
import { randomUUID } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { z } from 'zod';

const text = (value) => ({ content: [{ type: 'text', text: value }] });

// The older SDK takes a schema's shape and passes `extra`; the newer takes a schema and a context.
const sdks = {
  legacy: async () => ({
    ...(await import('@modelcontextprotocol/sdk/server/mcp.js')),
    schema: (shape) => shape,
    requestOf: ({ _meta, sendNotification }) => ({ _meta, notify: sendNotification }),
  }),
  modern: async () => ({
    ...(await import('@modelcontextprotocol/server')),
    schema: z.object,
    requestOf: (context) => context.mcpReq,
  }),
};

export async function buildServer(era) {
  const { McpServer, schema, requestOf } = await sdks[era]();
  const server = new McpServer(
    { name: `official-${era}`, version: '1.0.0' },
    { instructions: 'Adds.' },
  );

  server.registerTool(
    'add',
    {
      inputSchema: schema({ a: z.number(), b: z.number() }),
      outputSchema: schema({ sum: z.number() }),
    },
    ({ a, b }) => ({ ...text(JSON.stringify({ sum: a + b })), structuredContent: { sum: a + b } }),
  );
  server.registerTool('ticket', {}, () => text(`Ticket: ${randomUUID()}`));
  server.registerTool('refuse', {}, () => ({ ...text('not today'), isError: true }));
  server.registerTool('steps', {}, async (context) => {
    const {
      _meta: { progressToken },
      notify,
    } = requestOf(context);
    for (const progress of [1, 2]) {
      await notify({
        method: 'notifications/progress',
        params: { progressToken, progress, total: 2 },
      });
    }
    return text('Steps: 2');
  });
  server.registerResource('greeting', 'note://greeting', {}, (uri) => ({
    contents: [{ uri: uri.href, text: 'Hello' }],
  }));
  server.registerPrompt('greet', { argsSchema: schema({ name: z.string() }) }, ({ name }) => ({
    messages: [{ role: 'user', content: { type: 'text', text: `Greet ${name}` } }],
  }));
  return server;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  if (process.argv[2] === 'modern') {
    const { serveStdio } = await import('@modelcontextprotocol/server/stdio');
    serveStdio(() => buildServer('modern'), { legacy: 'reject' });
  } else {
    const { StdioServerTransport } = await import('@modelcontextprotocol/sdk/server/stdio.js');
    await (await buildServer('legacy')).connect(new StdioServerTransport());
  }
}
