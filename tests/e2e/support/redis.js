// A real Redis on loopback, or the server that $REDIS_SERVER names, such as valkey-server.
//
//   const redis = await startRedis(t, ...furtherArguments)
//     redis.url, .socketUrl, .port, .pid
//     await redis.command('FLUSHALL')   its reply, as redis-cli prints it
//     await redis.kill(), .start()      SIGKILL, and back on the same port, empty
//     redis.pause(), .resume()
import { spawnSync } from 'node:child_process';
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { Inbox } from './inbox.js';
import { launch, run } from './process.js';
import { defer, listen, scoped, tempDir } from './scope.js';
import { onLines } from './wire.js';

// Debian's redis-server package starts a service, and its program is only a link to this one from
// redis-tools, which acts by the name that it is run under.
function serverIn(dir) {
  const { stdout } = spawnSync('sh', ['-c', 'command -v redis-check-rdb'], { encoding: 'utf8' });
  if (!stdout) throw new Error('Redis is not installed; scripts/test installs redis-tools');
  symlinkSync(stdout.trim(), join(dir, 'redis-server'));
  return join(dir, 'redis-server');
}

export async function startRedis(t, ...more) {
  const dir = tempDir(t);
  const port = await scoped(async (probe) => (await listen(probe)).port);
  const socket = join(dir, 'redis.sock');
  const program = process.env.REDIS_SERVER ?? serverIn(dir);
  const flags = ['--bind', '127.0.0.1', '--port', port, '--unixsocket', socket, '--save', '', '--dir', dir];
  let child;
  const redis = {
    port,
    url: `redis://127.0.0.1:${port}/0`,
    socketUrl: `unix:${socket}`,
    async start() {
      child = launch(t, [program, ...flags, ...more].map(String));
      defer(t, redis.kill); // SIGTERM would not end it while it is paused
      redis.pid = child.pid;
      const log = new Inbox('the log of Redis');
      onLines(child.stdout, (line) => log.push(line));
      await log.next(/ready to accept connections/i);
      return redis;
    },
    kill: () => child.kill('SIGKILL'),
    pause: () => process.kill(child.pid, 'SIGSTOP'),
    resume: () => process.kill(child.pid, 'SIGCONT'),
    command: async (...words) => (await run(['redis-cli', '-s', socket, ...words.map(String)])).stdout.trim(),
  };
  return redis.start();
}
