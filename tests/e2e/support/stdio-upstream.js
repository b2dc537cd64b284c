// A scripted upstream (see script.js) that the proxy starts as its child.
//
//   const upstream = await stdioUpstream(t, options)
//   upstream.args, .command, .argv   for the proxy's command line, for its file, for a wrapper
//   upstream.child                   the newest child
//   upstream.children                an Inbox of each child as it starts
//   await upstream.replaced(child)   the child that starts after that one
//   upstream.down = true             children exit as they start, until it is false again
//
// A child has pid, cwd, env, and:
//
//   write(bytes), stderr(bytes)      to its standard output and standard error
//   await exit(status), await kill(signal), await closed
import { once } from 'node:events';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { Inbox } from './inbox.js';
import { nodeUpstream, repoPath } from './proxy.js';
import { defer, tempDir } from './scope.js';
import { Script } from './script.js';
import { onLines } from './wire.js';

function childOn(socket, facts) {
  const order = (verb, bytes) => socket.write(`${verb} ${Buffer.from(bytes).toString('base64')}\n`);
  const send = (text) => order('stdout', `${text}\n`);
  const closed = new Promise((resolve) => socket.on('close', () => resolve()));
  return {
    ...facts,
    closed,
    send,
    finish: send,
    write: (bytes) => order('stdout', bytes),
    stderr: (bytes) => order('stderr', bytes),
    exit(status = 1) {
      order('exit', String(status));
      return closed;
    },
    kill(signal = 'SIGKILL') {
      process.kill(facts.pid, signal);
      return closed;
    },
  };
}

function adopt(upstream, socket) {
  const { down } = upstream;
  let child;
  socket.on('error', () => {}); // A killed child resets its socket.
  socket.on('close', () => upstream.streams.delete(child));
  onLines(socket, (line) => {
    if (child) {
      if (!down) upstream.receive(line, child);
      return;
    }
    child = upstream.child = childOn(socket, JSON.parse(line));
    upstream.streams.add(child);
    upstream.children.push(child);
    if (down) child.exit();
  });
}

export async function stdioUpstream(t, options) {
  const path = join(tempDir(t), 'upstream.sock');
  const upstream = new Script(options);
  const children = new Inbox('the children');
  const order = (child) => children.items.indexOf(child);
  const replaced = (old) => children.next((child) => order(child) > order(old), 'a new child');

  const sockets = [];
  const server = createServer((socket) => {
    sockets.push(socket);
    adopt(upstream, socket);
  });
  await once(server.listen(path), 'listening');
  defer(t, () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  const relay = nodeUpstream(repoPath('tests/e2e/support/relay.js'), path);
  return Object.assign(upstream, relay, { children, replaced });
}
