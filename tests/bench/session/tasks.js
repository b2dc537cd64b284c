// What a model would do, scripted. Each task is [server, title, script], and asserts its answer.
// A script sees only replies (see Conversation in ../session.js), and uses the proxy's two tools
// only when a reply says that it was cut.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { LARGE, ORDERS } from './servers.js';

const readWhole = (path) => async (talk, { dir }) => {
  const reply = await talk.call('read_text_file', { path });
  assert.equal(await talk.whole(reply), readFileSync(join(dir, path), 'utf8'));
};

// The lines from the first one that holds `words`.
async function linesFrom(talk, reply, words, count) {
  if (!reply.cut) {
    const lines = reply.text.split('\n');
    const index = lines.findIndex((line) => line.includes(words));
    return lines.slice(index, index + count).join('\n');
  }
  const { cursor } = reply.cut;
  const hits = await talk.call('proxy_query', { cursor, grep: words });
  const line = Number(/:(\d+):/.exec(hits.text)[1]);
  return (await talk.call('proxy_read_more', { cursor, line, lines: count })).text;
}

// One value of an answer that is JSON. `query` is given the start of a query for that JSON.
async function valueOf(talk, reply, query, pick) {
  if (!reply.cut) return pick(reply.data ?? JSON.parse(reply.text));
  const root = /^from_json\(.*?\)/.exec(reply.cut.query)?.[0] ?? '@';
  return (await talk.call('proxy_query', { cursor: reply.cut.cursor, query: query(root) })).data;
}

const ORDER = ORDERS[234];

export const TASKS = [
  ['files', 'read a small file', readWhole('mime-db/index.js')],
  ['files', 'read a README', readWhole('js-yaml/README.md')],
  ['files', 'read all of a long source file', readWhole('ajv/lib/core.ts')],
  ['files', "find an error's cause in a log", async (talk) => {
    const reply = await talk.call('read_text_file', { path: 'shop.log' });
    assert.match(await linesFrom(talk, reply, 'ERROR', 3), /certificate of pay.example expired/);
  }],
  ['files', 'look up a value in a JSON file', async (talk) => {
    const reply = await talk.call('read_text_file', { path: 'mime-db/db.json' });
    const found = await valueOf(talk, reply, (root) => `${root}."video/webm".extensions`, (db) => db['video/webm'].extensions);
    assert.deepEqual(found, ['webm']);
  }],
  ['files', 'list one folder of a tree', async (talk, { dir }) => {
    const reply = await talk.call('directory_tree', { path: 'ajv' });
    const query = (root) => `${root}[?name=='lib']|[0].children[*].name`;
    const names = await valueOf(talk, reply, query, (tree) => tree.find(({ name }) => name === 'lib').children.map(({ name }) => name));
    assert.deepEqual(names.sort(), readdirSync(join(dir, 'ajv/lib')).sort());
  }],
  ['files', 'search for files', async (talk) => {
    const reply = await talk.call('search_files', { path: '.', pattern: '**/limit*.ts' });
    assert.match(await talk.whole(reply), /ajv\/lib\/vocabularies\/validation\/limitItems\.ts/);
  }],
  ['files', 'edit a function in a long file', async (talk, { dir }) => {
    const path = 'express/lib/response.js';
    const before = readFileSync(join(dir, path), 'utf8');
    const oldText = await linesFrom(talk, await talk.call('read_text_file', { path }), 'function sendStatus', 4);
    const newText = oldText.replace('statuses.message[statusCode]', "statuses.message[statusCode] + '\\n'");
    assert.notEqual(newText, oldText);
    await talk.call('edit_file', { path, edits: [{ oldText, newText }] });
    assert.equal(readFileSync(join(dir, path), 'utf8'), before.replace(oldText, newText));
  }],
  ['git', 'see the status', async (talk, { dir }) => {
    const { data, text } = await talk.call('git_status', { path: dir });
    assert.deepEqual((data ?? JSON.parse(text)).untrackedFiles, ['TODO.md']);
  }],
  ['git', 'find a commit in the log', async (talk, { dir, run }) => {
    const reply = await talk.call('git_log', { path: dir, maxCount: 100 });
    const subject = 'Add core.ts';
    const hash = await valueOf(talk, reply, () => `commits[?subject=='${subject}']|[0].hash`, (log) => log.commits.find((commit) => commit.subject === subject).hash);
    assert.equal(hash, run('log', '--format=%H', '--', 'lib/core.ts').trim());
  }],
  ['git', 'read a whole diff', async (talk, { dir, run }) => {
    const reply = await talk.call('git_diff', { path: dir, source: 'HEAD~1', target: 'HEAD' });
    const diff = await talk.whole(reply, (reply.data ?? JSON.parse(reply.text)).diff);
    assert.equal(diff.trim(), run('diff', 'HEAD~1', 'HEAD').trim());
  }],
  ['browser', 'fill in a form', async (talk, { origin }) => {
    await talk.call('browser_navigate', { url: `${origin}/form` });
    const [, target] = /textbox "Name" \[ref=(\w+)\]/.exec((await talk.call('browser_snapshot')).text);
    await talk.call('browser_type', { element: 'Name', target, text: 'Ada', submit: true });
    assert.match((await talk.call('browser_snapshot')).text, /Your number is 4711/);
  }],
  ['browser', 'find a row in a long page', async (talk, { origin }) => {
    await talk.call('browser_navigate', { url: `${origin}/orders` });
    const row = await linesFrom(talk, await talk.call('browser_snapshot'), `link "${ORDER.id}"`, 6);
    assert.ok(row.includes(`cell "${ORDER.total}"`), row);
  }],
  ['memory', 'remember and recall', async (talk) => {
    const entities = [{ name: 'Ada', entityType: 'person', observations: ['Prefers oak'] }];
    await talk.call('create_entities', { entities });
    const { data, text } = await talk.call('open_nodes', { names: ['Ada'] });
    assert.deepEqual((data ?? JSON.parse(text)).entities, entities);
  }],
  ['memory', 'count in the whole graph', async (talk) => {
    const reply = await talk.call('read_graph');
    const found = await valueOf(talk, reply, () => "length(relations[?to=='Porto'])", (graph) => graph.relations.filter(({ to }) => to === 'Porto').length);
    assert.equal(found, ORDERS.filter(({ town }) => town === 'Porto').length);
  }],
];

// No model could read this directly, so it would only flatter the sum of a session.
export async function askLargeFile(talk) {
  const reply = await talk.call('read_text_file', { path: 'large.json' });
  const found = await valueOf(talk, reply, (root) => `${root}.boxes[23456].box_id`, (all) => all.boxes[23456].box_id);
  assert.equal(found, LARGE.boxes[23456].box_id);
}
