// A mock model, which a test drives, with a real client between it and the MCP servers.
//
//   const user = newUser(t, client, servers)   a home and a project, with `servers` in user.settings
//   const model = await converse(t, client, user, exported)   with these variables in its shell
//   await model.call(server, tool, args)   asks for the tool → the text that the client hands back
//   model.offered(server, tool)            the tool as the client describes it to the model
//
// The client gets no variable of ours but PATH, and keys that are made up. With $TRANSCRIPTS, each
// client's calls and what they gave are kept in that directory.
import assert from 'node:assert/strict';
import { appendFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { Inbox, defer, launch, listen, tempDir } from '../e2e/support/index.js';

// Fixed, since servers inherit the model's address, and their environment is part of a cache key.
const PORT = 8700;

export function newUser(t, client, servers) {
  const home = tempDir(t);
  const project = join(home, 'project');
  const settings = join(home, client.settingsFile);
  mkdirSync(project);
  mkdirSync(dirname(settings), { recursive: true });
  writeFileSync(settings, client.settings(servers));
  return { home, project, settings, tmp: tempDir(t) };
}

function record(client, entry) {
  if (process.env.TRANSCRIPTS) appendFileSync(join(process.env.TRANSCRIPTS, `${client.id}.jsonl`), `${JSON.stringify(entry)}\n`);
}

export async function converse(t, client, { home, project, tmp }, exported) {
  const isAlone = Object.values(networkInterfaces()).flat().every(({ internal }) => internal);
  assert.ok(isAlone, 'the clients run only where there is no network: use scripts/clients');

  const turns = new Inbox('the requests to the model');
  const { origin } = await listen(t, async (request, response) => {
    const body = await text(request);
    if (request.method !== 'POST' || !client.path.test(request.url)) return response.writeHead(404).end();
    const reply = (events) => {
      response.writeHead(200, { 'content-type': 'text/event-stream' });
      response.end(events.map((event) => `${event.type ? `event: ${event.type}\n` : ''}data: ${JSON.stringify(event)}\n\n`).join(''));
    };
    const turn = { body: JSON.parse(body), reply };
    if (client.tools(turn.body).length > 0) turns.push(turn);
    else reply(client.says('Done.')); // a side question, such as for the conversation's title
  }, { port: PORT });

  const { argv, env } = client.command(origin);
  const variables = Object.entries({ PATH: process.env.PATH, HOME: home, TMPDIR: tmp, ...env, ...exported });
  const child = launch(t, ['env', '-i', ...variables.map((pair) => pair.join('=')), ...argv], { cwd: project });
  child.stdin.end();
  child.stdout.on('data', (bytes) => child.log.push(String(bytes)));
  child.log.closed.then((why) => turns.close(`${client.name} wrote:\n${child.log.tail()}\nand ${why}`));

  let turn = await turns.next();
  defer(t, () => {
    turn.reply(client.says('Done.'));
    return child.exit();
  });
  const offered = (server, tool) => client.find(turn.body, server, tool);
  return {
    offered,
    async call(server, tool, args = {}) {
      assert.ok(offered(server, tool), `${client.name} does not offer ${tool} of ${server}:\n${child.log.tail()}`);
      const id = `call_${turns.items.length}`;
      turn.reply(client.calls(id, offered(server, tool), args));
      turn = await turns.next();
      const shown = client.result(turn.body, id);
      record(client, { server, tool, args, shown });
      return shown;
    },
  };
}
