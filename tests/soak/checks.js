// The calls that the soak's clients make, each with the check of its reply.
import assert from 'node:assert/strict';
import { below, deposits, pick, rowsOf, TEXT_TOOLS, textOf } from './tools.js';

export const tally = {};
export const count = (what) => (tally[what] = (tally[what] ?? 0) + 1);

const newArgs = () => ({ n: below(pick([10, 3000])) });
export const newCall = () => [pick(Object.keys(TEXT_TOOLS)), newArgs()];

// A failure must be this call's own, or say that the upstream is at fault.
function succeeded({ success, error }, name, args) {
  count(success ? 'right answers' : `failures of code ${error.code}`);
  if (success) return true;
  if (error.message.startsWith('Error: ')) {
    assert.equal(error.message, `Error: ${name} ${args.n} failed`);
  } else {
    assert.match(`${error.code} ${error.message}`, /^50[234] .*upstream/);
  }
  return false;
}

export function checkText(envelope, name, args) {
  const { data, meta } = envelope;
  assert.equal(meta.endpoint, name, `${name} got ${JSON.stringify(envelope.error ?? meta)}`);
  if (!succeeded(envelope, name, args)) return;
  assert.equal(data.name, name);
  assert.ok(meta.is_truncated ? textOf(args).startsWith(data.text) : textOf(args) === data.text);
}

// Calls a tool over MCP, and checks that the reply and its progress are this call's own.
async function envelopeOf(client, name, args, options) {
  const progressToken = pick([undefined, `token ${args.n}`]);
  const call = client.call(name, args, { meta: { progressToken }, options });
  const { message, envelope, events, text } = await call;
  assert.ok(envelope, text);
  assert.equal(message.id, call.id);
  for (const { params } of events.filter(({ method }) => method === 'notifications/progress')) {
    assert.equal(params.progressToken, `token ${params.progress}`);
  }
  return envelope;
}

// Gives nothing if the answer that the cursor names has been purged or evicted since.
async function follow(client, tool, args) {
  const { envelope, text } = await client.call(tool, args);
  count(`calls of ${tool}`);
  assert.ok(envelope.success || envelope.error.code === 410, text);
  return envelope.data;
}

async function readText(client) {
  const [name, args] = newCall();
  const options = pick([undefined, undefined, { refresh: true }, { max_tokens: 900 }]);
  const envelope = await envelopeOf(client, name, args, options);
  checkText(envelope, name, args);
  const cursor = envelope.meta.omitted?.[0].cursor;
  const run = cursor && (await follow(client, 'proxy_read_more', { cursor }));
  if (run) assert.ok(textOf(args).startsWith(envelope.data.text + run));
}

// Each query, with what it must give.
const QUERIES = Object.entries({
  'sum([*].value)': (rows) => rows.reduce((sum, { value }) => sum + value, 0),
  'length([?i > `3`])': (rows) => rows.filter(({ i }) => i > 3).length,
  'max_by(@, &i).[n, i]': (rows) => [rows[0].n, rows.length - 1],
});

async function queryRows(client) {
  const [args, [query, resultOf]] = [newArgs(), pick(QUERIES)];
  const envelope = await envelopeOf(client, 'rows', args, { query });
  if (!succeeded(envelope, 'rows', args)) return;
  assert.deepEqual(envelope.data, resultOf(rowsOf(args)));
  count('queries');
}

function expand(data) {
  if (!data.$columns) return data;
  const members = (cells) =>
    data.$columns.map((name) => (typeof name === 'string' ? { [name]: cells.shift() } : name));
  return data.$rows.map((row) => Object.assign({}, ...members(row)));
}

async function readRows(client) {
  const [args, [query, resultOf]] = [newArgs(), pick(QUERIES)];
  const options = { format: pick(['json', 'compact']), max_tokens: pick([0, 700]) };
  const envelope = await envelopeOf(client, 'rows', args, options);
  if (!succeeded(envelope, 'rows', args)) return;
  const [shown, rows] = [expand(envelope.data), rowsOf(args)];
  assert.deepEqual(shown, envelope.meta?.omitted ? rows.slice(0, shown.length) : rows);
  const cursor = envelope.meta?.omitted?.[0].cursor;
  const result = cursor && (await follow(client, 'proxy_query', { cursor, query }));
  if (result !== undefined) assert.deepEqual(result, resultOf(rows));
}

let lastDeposit = 0;
let confirmedBalance = 0;

// Once any client has the reply to a write, no client may read what was true before it.
async function readBalance(client) {
  const [args, least] = [{ n: below(2) }, confirmedBalance];
  const envelope = await envelopeOf(client, 'balance', args);
  if (!succeeded(envelope, 'balance', args)) return;
  assert.ok(envelope.data >= least, `read ${envelope.data} after the write of ${least}`);
  assert.ok(envelope.data <= deposits.size);
  count('reads after a write');
}

async function writeAndRead(client) {
  const args = { n: ++lastDeposit };
  const envelope = await envelopeOf(client, 'deposit', args);
  if (succeeded(envelope, 'deposit', args)) {
    assert.ok(deposits.has(args.n));
    confirmedBalance = Math.max(confirmedBalance, envelope.data);
    count('writes');
  }
  await readBalance(client);
}

const CALLS = [readText, readText, readText, queryRows, readRows, readBalance];

export const callOverMcp = (client) => (below(20) ? pick(CALLS) : writeAndRead)(client);
