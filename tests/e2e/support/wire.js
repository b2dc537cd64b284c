// What both ends of the protocol share.
//
//   MODERN, LEGACY       the newest revision of each era
//   raw(text)            JSON text that encode() writes as it is: raw('18446744073709551617')
//   encode(value)        JSON.stringify() that knows raw() and BigInt
//   rpc(members)         the text of a JSON-RPC message
//   decode(text)         a parsed message with its text in `raw` (not enumerable); text that is
//                        not a JSON object or array gives only `raw`
//   modernMeta(capabilities), modernHeaders(method, params)
//                        what a 2026-07-28 request must carry
//   onLines(stream, fn)  call fn for each line
import { randomUUID } from 'node:crypto';

export const MODERN = '2026-07-28';
export const LEGACY = '2025-11-25';
export const META = 'io.modelcontextprotocol/';
export const CLIENT_INFO = { name: 'test-client', version: '1.0.0' };

class Raw {
  constructor(text) {
    this.text = text;
  }
}

export const raw = (text) => new Raw(text);

const MARK = randomUUID();

export function encode(value) {
  const texts = [];
  const marked = JSON.stringify(value, (_, member) => {
    if (!(member instanceof Raw) && typeof member !== 'bigint') return member;
    texts.push(member.text ?? String(member));
    return MARK;
  });
  return marked.replaceAll(`"${MARK}"`, () => texts.shift());
}

export const rpc = (members) => encode({ jsonrpc: '2.0', ...members });

export function parseOr(text, fallback) {
  try {
    return JSON.parse(text);
  } catch {
    return fallback;
  }
}

export function decode(text) {
  const value = parseOr(text);
  return Object.defineProperty(value instanceof Object ? value : {}, 'raw', { value: text });
}

export const isResponse = (message) => 'result' in message || 'error' in message;

export const modernMeta = (capabilities = {}) => ({
  [`${META}protocolVersion`]: MODERN,
  [`${META}clientInfo`]: CLIENT_INFO,
  [`${META}clientCapabilities`]: capabilities,
});

function headerValue(text) {
  const plain = /^[!-~]([ -~]*[!-~])?$/.test(text) && !text.startsWith('=?base64?');
  return plain ? text : `=?base64?${Buffer.from(text).toString('base64')}?=`;
}

export function modernHeaders(method, params) {
  const name = params?.name ?? params?.uri;
  return {
    'mcp-protocol-version': MODERN,
    'mcp-method': method,
    ...(typeof name === 'string' && { 'mcp-name': headerValue(name) }),
  };
}

// Unlike readline, this ends a line at LF only, as the stdio transport does.
export function onLines(stream, handle) {
  let partial = '';
  stream.setEncoding('utf8').on('data', (chunk) => {
    const lines = chunk.split('\n');
    lines[0] = partial + lines[0];
    partial = lines.pop();
    for (const line of lines) handle(line);
  });
  stream.on('end', () => partial && handle(partial));
}
