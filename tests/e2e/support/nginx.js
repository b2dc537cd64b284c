// A real nginx.
//
//   await startNginx(t, locations)   `locations` is the inside of its server block → {url}
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { rawSocket } from './http.js';
import { eventually } from './inbox.js';
import { launch } from './process.js';
import { listen, scoped, tempDir } from './scope.js';

export async function startNginx(t, locations) {
  const dir = tempDir(t);
  const port = await scoped(async (probe) => (await listen(probe)).port);
  const uses = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'];
  writeFileSync(
    join(dir, 'nginx.conf'),
    `daemon off; master_process off; pid ${dir}/pid; events {}
     http {
       access_log off;
       ${uses.map((use) => `${use}_temp_path ${dir}/${use};`).join(' ')}
       server { listen 127.0.0.1:${port}; ${locations} }
     }`,
  );
  launch(t, ['nginx', '-p', dir, '-e', 'stderr', '-c', 'nginx.conf'], {
    env: { PATH: `${process.env.PATH}:/usr/sbin` },
  });
  const server = { url: `http://127.0.0.1:${port}` };
  await eventually(() => scoped((probe) => rawSocket(probe, server)).catch(() => false));
  return server;
}
