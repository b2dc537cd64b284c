// What answers cost a model, in o200k tokens counted by js-tiktoken, through the proxy and direct.
//
// A recording is a line of JSON with `tool`, the `result` of its tools/call, and `truth`, which is
// "ok" for a good answer. Only those are used. A tools.json beside it holds the tool list.
import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Tiktoken } from 'js-tiktoken/lite';
import o200k from 'js-tiktoken/ranks/o200k_base';
import { modernClient, raw, startProxy, stdioUpstream } from '../e2e/support/index.js';
import { openWebUi } from '../e2e/support/open-webui.js';
import { documentData } from './document.js';
import { atMost, count, under } from './report.js';

const BUDGET = 2000;
const SHARE_GOALS = [atMost(75, '%'), atMost(81, '%')];
const QUESTION_GOAL = under(2500, '');

export const sum = (values) => values.reduce((total, value) => total + value, 0);
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
export const textsOf = (result) => result.content.map((block) => block.text ?? '');

let tokenizer; // made when it is first needed, which takes a second
export const tokensOf = (texts) =>
  sum(texts.map((text) => (tokenizer ??= new Tiktoken(o200k)).encode(text, 'all').length));
export const listTokens = (tools) =>
  tokensOf([JSON.stringify(tools.map(({ name, description, inputSchema }) => ({ name, description, inputSchema })))]);

// The member's own text, since JSON.parse would round its large numbers.
function rawMember(line, name) {
  let [depth, start] = [0, 0];
  for (const { 0: token, index } of line.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"(?:\s*:)?|[{}[\]]/g)) {
    if (token === '{' || token === '[') depth++;
    else if (token === '}' || token === ']') depth--;
    else if (depth === 1 && token.startsWith(`"${name}"`) && token.endsWith(':'))
      start = index + token.length;
    if (start > 0 && depth === 1 && token === '}') return line.slice(start, index + 1);
  }
  throw new Error(`a recording has no object "${name}"`);
}

export const readRecordings = (paths) =>
  paths
    .flatMap((path) => readFileSync(path, 'utf8').split('\n'))
    .filter((line) => line.trim() !== '')
    .map((line) => ({ ...JSON.parse(line.trim()), answer: raw(rawMember(line, 'result')) }))
    .filter(({ truth }) => truth === 'ok');

const row = (work, ours, beside, ratio, goal, value) => ({
  work,
  cells: [ours, beside, ratio, goal?.text ?? '', goal ? (goal.holds(value) ? 'met' : '**missed**') : ''],
});

const inFormat = ({ call }, format) => async (answer) => {
  const reply = await call(answer, { format });
  assert.ok(reply.envelope.success, 'a good answer was taken for a failure');
  return textsOf(reply.result);
};

async function inOpenWebUi(t) {
  const upstream = await stdioUpstream(t, { tools: { answer: '' } });
  const chat = await openWebUi(`${(await startProxy(t, { upstream, defaults: true })).url}/open-webui`);
  return async (answer) => {
    upstream.tools.answer = answer;
    return [(await chat.call('answer')).text];
  };
}

// `show` gives the texts that a model reads for an answer.
async function shareRows(recordings, label, show, [sumGoal, medianGoal] = []) {
  const costs = [];
  for (const { answer, result } of recordings)
    costs.push({ ours: tokensOf(await show(answer)), direct: tokensOf(textsOf(result)) });
  const [ours, direct] = ['ours', 'direct'].map((side) => sum(costs.map((cost) => cost[side])));
  const all = (100 * ours) / direct;
  const middle = median(costs.map((cost) => (100 * cost.ours) / cost.direct));
  const percent = (value) => `${value.toFixed(1)}%`;
  return [
    row(`tokens of ${costs.length} good recordings, ${label}`, count(ours), `direct: ${count(direct)}`, percent(all), sumGoal, all),
    row(`the median answer of those, ${label}`, '', '', percent(middle), medianGoal, middle),
  ];
}

// The largest JSON answer of one of Ergo Explorer MCP's tools, if the recordings have any.
function largestOf(recordings, tool) {
  const [found] = recordings
    .map((recording) => ({ ...recording, text: textsOf(recording.result)[0] }))
    .filter((recording) => recording.tool === tool && recording.text.startsWith('{'))
    .sort((a, b) => b.text.length - a.text.length);
  return found && { answer: found.answer, texts: [found.text], data: JSON.parse(found.text) };
}

function recordedQuestions(recordings) {
  const transaction = largestOf(recordings, 'get_transaction');
  const token = largestOf(recordings, 'get_token_holders');
  const [outputs, holders] = [transaction?.data.outputs.items, token?.data.holders];
  return [
    outputs && {
      ...transaction,
      work: `the sum of a transaction's ${count(outputs.length)} outputs`,
      ask: { query: 'sum(outputs.items[].value)' },
      expected: `"data":${outputs.reduce((total, { value }) => total + BigInt(value), 0n)}`,
    },
    holders && {
      ...token,
      work: `how many of ${count(holders.length)} holders hold over 1,000,000`,
      ask: { query: 'length(holders[?amount > `1000000`])' },
      expected: `"data":${holders.filter(({ amount }) => amount > 1e6).length}`,
    },
  ].filter(Boolean);
}

function generatedQuestions() {
  const table = documentData({ key: 1, rows: 3000 });
  const { box_id: id, height } = table.boxes[2345];
  const lines = documentData({ rows: 3080 }).boxes.map(
    (box, i) => `[${box.height}] ${i === 2345 ? 'WARN' : 'INFO'} applied ${box.box_id.slice(0, 16)} in ${i % 97} ms, ok.`,
  );
  const log = lines.join('\n');
  return [
    { work: 'one row of 3,000', answer: JSON.stringify(table), ask: { query: `boxes[?height == \`${height}\`]` }, expected: id },
    { work: `one line of a ${Math.round(log.length / 1000)} KB log`, answer: log, ask: { grep: 'WARN' }, expected: lines[2345] },
  ];
}

// The cut answer, the arguments of proxy_query, and its answer.
async function questionRow({ call, client }, { work, answer, texts = [answer], ask, expected }) {
  const first = await call(answer, { format: 'compact', max_tokens: BUDGET });
  const args = { cursor: first.envelope.meta.omitted[0].cursor, ...ask };
  const second = await client.call('proxy_query', args);
  assert.ok(textsOf(second.result).join('\n').includes(expected), `a wrong answer for ${work}`);
  const ours = tokensOf([...textsOf(first.result), JSON.stringify(args), ...textsOf(second.result)]);
  const direct = tokensOf(texts);
  return row(`tokens for ${work}, in 2 calls`, count(ours), `direct: ${count(direct)}`, `${((100 * ours) / direct).toFixed(1)}%`, QUESTION_GOAL, ours);
}

async function listRow(t, path) {
  const listed = JSON.parse(readFileSync(path, 'utf8'));
  const list = listed.tools ?? listed;
  const upstream = await stdioUpstream(t, { methods: { 'tools/list': { tools: list } } });
  const tools = await modernClient(await startProxy(t, { upstream, defaults: true })).listTools();
  const [ours, direct] = [tools, list].map(listTokens);
  const share = (100 * ours) / direct;
  return row(`tokens of a list of ${list.length} tools`, count(ours), `direct: ${count(direct)}`, `${share.toFixed(1)}%`, atMost(85, '%'), share);
}

export async function tokens(t, options) {
  const recordings = readRecordings(options.recordings ?? []);
  const upstream = await stdioUpstream(t, { tools: { answer: '' } });
  const client = modernClient(await startProxy(t, { upstream, defaults: true }));
  const bench = {
    client,
    call(answer, callOptions) {
      upstream.tools.answer = answer;
      return client.call('answer', {}, { options: callOptions });
    },
  };

  const rows = [];
  if (recordings.length > 0) {
    rows.push(...(await shareRows(recordings, 'json', inFormat(bench, 'json'))));
    rows.push(...(await shareRows(recordings, 'compact', inFormat(bench, 'compact'), SHARE_GOALS)));
    rows.push(...(await shareRows(recordings, 'as Open WebUI shows them', await inOpenWebUi(t), SHARE_GOALS)));
  }
  for (const path of (options.recordings ?? []).map((file) => join(dirname(file), 'tools.json')).filter(existsSync))
    rows.push(await listRow(t, path));
  for (const question of [...recordedQuestions(recordings), ...generatedQuestions()])
    rows.push(await questionRow(bench, question));
  return rows;
}
