// What differs between the clients: their settings, how they start, and their model's API.
//
//   settingsFile, settings(servers)   where in the home directory it keeps its servers, and that text
//   command(origin)                   → {argv, env} that make it talk to the model there
//   path                              of its requests to the model
//   tools(body), find(body, server, tool)   the tools that a request offers, and one of them
//   says(text), calls(id, tool, args)       the events of the model's reply
//   result(body, id)                  the text that a request holds as that call's result
import { fileURLToPath } from 'node:url';

const installed = (path) => fileURLToPath(new URL(`node_modules/${path}`, import.meta.url));
const KEY = 'made-up-key';
const PROMPT = 'Read the ledger.';
const SERVERS = ['direct', 'proxied', 'local', 'remote'];
const textOf = (content) => (typeof content === 'string' ? content : content.map((part) => part.text ?? JSON.stringify(part)).join('\n'));

const anthropicMessage = (block, delta, stop_reason) => [
  { type: 'message_start', message: { id: `msg_${crypto.randomUUID()}`, type: 'message', role: 'assistant', model: 'mock', content: [], usage: { input_tokens: 1, output_tokens: 1 } } },
  { type: 'content_block_start', index: 0, content_block: block },
  { type: 'content_block_delta', index: 0, delta },
  { type: 'content_block_stop', index: 0 },
  { type: 'message_delta', delta: { stop_reason }, usage: { output_tokens: 1 } },
  { type: 'message_stop' },
];

const claudeCode = {
  id: 'claude',
  name: 'Claude Code',
  settingsFile: '.claude.json',
  settings: (mcpServers) => JSON.stringify({ mcpServers }, null, 2),
  command: (origin) => ({
    argv: [process.execPath, installed('@anthropic-ai/claude-code/cli-wrapper.cjs'), '--print', PROMPT, '--allowedTools', ...SERVERS.map((name) => `mcp__${name}`)],
    // With tool search, the model would have to look each tool up before it calls it.
    env: { ANTHROPIC_BASE_URL: origin, ANTHROPIC_API_KEY: KEY, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1', ENABLE_TOOL_SEARCH: 'false' },
  }),
  path: /\/v1\/messages(\?|$)/,
  tools: (body) => body.tools ?? [],
  find: (body, server, tool) => body.tools.find(({ name }) => name === `mcp__${server}__${tool}`),
  says: (text) => anthropicMessage({ type: 'text', text: '' }, { type: 'text_delta', text }, 'end_turn'),
  calls: (id, { name }, args) => anthropicMessage({ type: 'tool_use', id, name, input: {} }, { type: 'input_json_delta', partial_json: JSON.stringify(args) }, 'tool_use'),
  result: (body, id) => textOf(body.messages.flatMap(({ content }) => content).find((block) => block.tool_use_id === id).content),
};

const openaiResponse = (item) => [
  { type: 'response.created', response: { id: 'response' } },
  { type: 'response.output_item.done', item },
  { type: 'response.completed', response: { id: 'response' } },
];

const tomlServer = ([name, { command, args, env = {} }]) =>
  [`[mcp_servers.${name}]`, `command = ${JSON.stringify(command)}`, `args = ${JSON.stringify(args)}`, 'required = true', 'startup_timeout_sec = 60',
    ...Object.entries(env).map(([key, value]) => `env.${key} = ${JSON.stringify(value)}`), ''].join('\n');

const codex = {
  id: 'codex',
  name: 'Codex',
  settingsFile: '.codex/config.toml',
  settings: (servers) => Object.entries(servers).map(tomlServer).join('\n'),
  command: (origin) => ({
    argv: [process.execPath, installed('@openai/codex/bin/codex.js'), 'exec', '--skip-git-repo-check', '--model', 'mock',
      '-c', 'model_provider="mock"', '-c', `model_providers.mock={name="mock",base_url="${origin}/v1",env_key="MOCK_KEY"}`, PROMPT],
    env: { MOCK_KEY: KEY },
  }),
  path: /\/v1\/responses$/,
  tools: (body) => body.tools ?? [],
  find(body, server, tool) {
    const namespace = body.tools.find(({ name }) => name === `mcp__${server}`);
    const found = namespace?.tools.find(({ name }) => name === tool);
    return found && { ...found, namespace: namespace.name };
  },
  says: (text) => openaiResponse({ type: 'message', role: 'assistant', content: [{ type: 'output_text', text }] }),
  calls: (call_id, { namespace, name }, args) => openaiResponse({ type: 'function_call', call_id, namespace, name, arguments: JSON.stringify(args) }),
  result: (body, id) => textOf(body.input.find((item) => item.type === 'function_call_output' && item.call_id === id).output),
};

const geminiReply = (part) => [{ candidates: [{ content: { role: 'model', parts: [part] }, finishReason: 'STOP' }] }];
const declarations = (body) => (body.tools ?? []).flatMap(({ functionDeclarations = [] }) => functionDeclarations);

const geminiCli = {
  id: 'gemini',
  name: 'Gemini CLI',
  settingsFile: '.gemini/settings.json',
  settings: (mcpServers) =>
    JSON.stringify({ mcpServers, security: { auth: { selectedType: 'gemini-api-key' } }, model: { disableLoopDetection: true }, privacy: { usageStatisticsEnabled: false } }, null, 2),
  command: (origin) => ({
    argv: [process.execPath, installed('@google/gemini-cli/bundle/gemini.js'), '--skip-trust', '--yolo', '--model', 'gemini-2.5-pro', '--prompt', PROMPT],
    env: { GOOGLE_GEMINI_BASE_URL: origin, GEMINI_API_KEY: KEY, GEMINI_CLI_TRUST_WORKSPACE: 'true' },
  }),
  path: /:streamGenerateContent/,
  tools: declarations,
  find: (body, server, tool) => declarations(body).find(({ name }) => name === `mcp_${server}_${tool}`),
  says: (text) => geminiReply({ text }),
  calls: (id, { name }, args) => geminiReply({ functionCall: { id, name, args } }),
  result(body) {
    const { response } = body.contents.flatMap(({ parts }) => parts).findLast((part) => part.functionResponse).functionResponse;
    return response.output ?? response.error;
  },
};

// Those that scripts/clients was asked for.
export const CLIENTS = [claudeCode, codex, geminiCli].filter(({ id }) => !process.env.CLIENTS || process.env.CLIENTS.includes(id));
