// A scripted REST bridge that behaves as mcpo does: POST /TOOL, /openapi.json and a bearer key.
//
//   const upstream = await restUpstream(t, {
//     tools,        {name: answer}, as in script.js. Text that is JSON is sent as it is, other text
//                   as a JSON string, and an object as JSON
//     definitions,  {name: {description, inputSchema}}; a missing required argument gets 422
//     prefix,       such as '/ergo'
//     apiKey, tls, intercept,
//   });
//
// It has calls(), held() and next() of script.js, and url, args, requests, stop() and start() of
// http-upstream.js. A call has name, args, raw, headers, and:
//
//   answer(answer)
//   fail(message)                   what the bridge makes of isError: 500 with a `detail` object
//   respond(status, body, type)     anything else, such as a gateway's HTML page
import { respond, serveUpstream } from './http-upstream.js';
import { play, Stage } from './script.js';
import { encode, parseOr } from './wire.js';

function openApi({ tools, definitions }) {
  const paths = {};
  const schemas = {};
  for (const name of Object.keys(tools)) {
    const { description, inputSchema } = definitions[name] ?? {};
    const content = (schema) => ({ 'application/json': { schema } });
    const responses = { 200: { description: 'Successful Response', content: content({}) } };
    const post = { summary: name, description, operationId: `tool_${name}_post`, responses };
    if (inputSchema) {
      const model = `${name}_form_model`;
      schemas[model] = { ...inputSchema, title: model };
      post.requestBody = {
        content: content({ $ref: `#/components/schemas/${model}` }),
        required: true,
      };
    }
    paths[`/${name}`] = { post };
  }
  const info = { title: 'scripted', version: '1.0.0' };
  return { openapi: '3.1.0', info, paths, components: { schemas } };
}

// The status and `detail` with which the bridge turns a call away, if it does.
function refusal(upstream, name, { method, headers }, args) {
  if (!Object.hasOwn(upstream.tools, name)) return [404, 'Not Found'];
  if (method !== 'POST') return [405, 'Method Not Allowed'];
  if (upstream.apiKey && headers.authorization !== `Bearer ${upstream.apiKey}`) {
    return headers.authorization
      ? [403, 'Invalid API key']
      : [401, 'Missing or invalid Authorization header'];
  }
  const schema = upstream.definitions[name]?.inputSchema;
  const missing = (...loc) => ({
    type: 'missing',
    loc,
    msg: 'Field required',
    input: args ?? null,
  });
  if (schema && !args) return [422, [missing('body')]];
  const absent = schema?.required?.filter((key) => !(key in args)) ?? [];
  return absent.length > 0 ? [422, absent.map((key) => missing('body', key))] : undefined;
}

function route(upstream, request, response, body) {
  const path = request.url.split('?')[0];
  const name = path.startsWith(`${upstream.prefix}/`) ? path.slice(upstream.prefix.length + 1) : '';
  const reply = (...what) => respond(response, ...what);
  if (name === 'openapi.json') return reply(200, encode(openApi(upstream)));

  const args = parseOr(body);
  const [status, detail] = refusal(upstream, name, request, args) ?? [];
  if (status) return reply(status, encode({ detail }));
  const call = {
    method: 'tools/call',
    name,
    args: args ?? {},
    raw: body,
    headers: request.headers,
    respond: reply,
    answer(value) {
      reply(200, typeof value === 'string' && parseOr(value) !== undefined ? value : encode(value));
    },
    fail(message) {
      const error = `500: {'message': '${message}'}`;
      reply(500, encode({ detail: { message: 'Unexpected error', error } }));
    },
  };
  upstream.received.push(call);
  return play(upstream.tools[name], call, upstream.holds);
}

export function restUpstream(t, options) {
  const upstream = Object.assign(new Stage(), { prefix: '' }, options);
  return serveUpstream(t, upstream, upstream.prefix, (...exchange) => route(upstream, ...exchange));
}
