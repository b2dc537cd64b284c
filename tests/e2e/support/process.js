// Child processes.
//
//   const child = launch(t, [program, ...args], {env, cwd})
//     child.pid, child.stdin, child.stdout
//     child.log                  an Inbox of the lines on its standard error
//     await child.exit()         wait for it to end → its exit status, or the signal's name
//     await child.kill(signal)   send the signal, then the same
//   await run(argv, {env, cwd, input})  → {status, stdout, stderr}
//   isRunning(pid)               false for a zombie too
//
// `env` adds to this process's environment; a value of undefined removes a name.
import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { Inbox, within } from './inbox.js';
import { defer, scoped } from './scope.js';
import { onLines } from './wire.js';

export function launch(t, [program, ...args], { env, cwd } = {}) {
  const child = spawn(program, args, { env: { ...process.env, ...env }, cwd });
  const log = new Inbox(`the log of ${program}`);
  onLines(child.stderr, (line) => log.push(line));
  child.on('error', (error) => log.push(error.message));
  child.stdin.on('error', () => {}); // It may exit without reading its input.
  const ended = new Promise((resolve) => child.on('close', (code, name) => resolve(name ?? code)));
  ended.then((status) => log.close(`it ended with ${status}`));

  const exit = () => within(ended, () => `${program} to exit; its log ends:\n${log.tail()}`);
  const kill = (signal = 'SIGTERM') => {
    child.kill(signal);
    return exit();
  };
  defer(t, () => kill().finally(() => child.kill('SIGKILL')));
  const { pid, stdin, stdout } = child;
  return { pid, stdin, stdout, log, exit, kill };
}

export const run = (argv, { input, ...options } = {}) =>
  scoped(async (t) => {
    const child = launch(t, argv, options);
    child.stdin.end(input);
    const [stdout, status] = await Promise.all([text(child.stdout), child.exit()]);
    return { status, stdout, stderr: child.log.items.map((line) => `${line}\n`).join('') };
  });

export function isRunning(pid) {
  try {
    return !/^State:\s+Z/m.test(readFileSync(`/proc/${pid}/status`, 'utf8'));
  } catch {
    return false;
  }
}
