// What a session of scripted tasks costs a model, in o200k tokens: directly, through the proxy with
// no flags, and with a budget. The servers are real, and each of the three has its own.
//
// A call costs the tool's name, its arguments and the text blocks of its result. A tool list costs
// the names, descriptions and input schemas, which is what clients show a model. A task's share
// includes its server's list, as a conversation of its own would; the session pays each list once.
import assert from 'node:assert/strict';
import { officialClient } from '../e2e/support/official.js';
import { envelopeOf, expandTables, proxyCommand, scoped } from '../e2e/support/index.js';
import { atMost, count } from './report.js';
import { SERVERS } from './session/servers.js';
import { askLargeFile, TASKS } from './session/tasks.js';
import { listTokens, sum, textsOf, tokensOf } from './tokens.js';

const WAYS = { direct: null, 'no flags': [], '--max-tokens 4000': ['--max-tokens', '4000'] };
const [TASK_GOAL, SESSION_GOAL, QUESTION_GOAL] = [atMost(102, '%'), atMost(25, '%'), atMost(5000, '')];

class Conversation {
  calls = 0;
  tokens = 0;
  structured = 0; // the same, in a client that shows structuredContent in place of the text

  constructor(client) {
    this.client = client;
  }

  // → {text, data, cut}: the text that came as text, an envelope's plain data, and its first cut.
  async call(name, args = {}) {
    const result = await this.client.call(name, args);
    const texts = textsOf(result);
    assert.ok(!result.isError, `${name} failed: ${texts.join('\n')}`);
    const [asked, answered] = [tokensOf([name, JSON.stringify(args)]), tokensOf(texts)];
    this.calls++;
    this.tokens += asked + answered;
    this.structured += asked + (result.structuredContent ? tokensOf([JSON.stringify(result.structuredContent)]) : answered);

    if (!result._meta?.['ergo-mcp-proxy/meta']) return { text: texts[0] };
    const { data, meta } = envelopeOf(result);
    return { text: typeof data === 'string' ? data : texts[1], data: expandTables(data), cut: meta?.omitted?.[0] };
  }

  // All of a string, of which the reply has the start.
  async whole(reply, start = reply.text) {
    if (!reply.cut) return start;
    return start + (await this.whole(await this.call('proxy_read_more', { cursor: reply.cut.cursor })));
  }
}

// → {list, tasks: a Conversation for each script}
const play = (server, flags, scripts) =>
  scoped(async (t) => {
    const place = await SERVERS[server](t);
    const upstream = { args: ['--', ...place.argv] };
    const argv = flags ? proxyCommand(t, { upstream, args: flags, stdio: true, defaults: true }) : place.argv;
    const client = await officialClient(t, { argv }, { transport: 'stdio' });
    const played = { list: listTokens(await client.allTools()), tasks: [] };
    for (const script of scripts) {
      played.tasks.push(new Conversation(client));
      await script(played.tasks.at(-1), place);
    }
    return played;
  });

const percent = (ours, direct) => `${((100 * ours) / direct).toFixed(1)}%`;
const verdict = (goal, value) => `${goal.text}: ${goal.holds(value) ? 'met' : '**missed**'}`;

// Each of `costs` is {tokens, calls, list}, in the order of WAYS.
function row(work, costs) {
  const withList = ({ tokens, list = 0 }) => tokens + list;
  const cells = costs.map((cost, way) => [
    count(cost.tokens) + (cost.calls ? ` in ${cost.calls}` : ''),
    ...(way > 0 ? [percent(withList(cost), withList(costs[0]))] : []),
  ]);
  return { cells: [work, ...cells.flat()], shares: costs.map((cost) => (100 * withList(cost)) / withList(costs[0])) };
}

export async function session() {
  const [tasks, lists] = [[], []];
  for (const server of Object.keys(SERVERS)) {
    const own = TASKS.filter(([name]) => name === server);
    const ways = [];
    for (const flags of Object.values(WAYS)) ways.push(await play(server, flags, own.map(([, , script]) => script)));
    tasks.push(...own.map(([, title], i) => [`${server}: ${title}`, ways.map(({ list, tasks }) => ({ ...tasks[i], list }))]));
    lists.push([`${server}: the tool list`, ways.map(({ list }) => ({ tokens: list, structured: list }))]);
  }
  const total = (measure) =>
    Object.keys(WAYS).map((_, way) => ({ tokens: sum([...tasks, ...lists].map(([, costs]) => costs[way][measure])) }));
  const whole = row('**the session**', total('tokens'));
  const rows = [...tasks, ...lists].map(([work, costs]) => row(work, costs));
  const worst = Math.max(...rows.slice(0, tasks.length).map(({ shares }) => shares[1]));
  rows.push(whole, row('the same, where a client shows `structuredContent` instead', total('structured')));
  const [question] = (await play('files', Object.values(WAYS).at(-1), [askLargeFile])).tasks;

  const lines = [
    ['Tokens, in how many calls', 'Direct', 'No flags', 'Share', '`--max-tokens 4000`', 'Share'],
    ['---', ...Array(5).fill('--:')],
    ...rows.map(({ cells }) => cells),
  ];
  console.log(`<!-- session -->\n${lines.map((cells) => `| ${cells.join(' | ')} |`).join('\n')}

- The dearest task with no flags costs ${worst.toFixed(1)}%; ${verdict(TASK_GOAL, worst)}.
- The session with a budget costs ${whole.shares[2].toFixed(1)}%; ${verdict(SESSION_GOAL, whole.shares[2])}.
- One value of a JSON file of 4 MB takes ${question.calls} calls and ${count(question.tokens)} tokens; ${verdict(QUESTION_GOAL, question.tokens)}.\n`);
  return [];
}
