// What `cmake --install` leaves, taken from $BUILD_DIR.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { run, tempDir } from './support/index.js';

async function output(argv, options) {
  const { status, stdout, stderr } = await run(argv, options);
  assert.equal(status, 0, stdout + stderr);
  return stdout + stderr;
}

test('an installation works from its own prefix', async (t) => {
  assert.ok(process.env.BUILD_DIR, 'set BUILD_DIR to the CMake build directory');
  const prefix = join(tempDir(t), 'a prefix');
  await output(['cmake', '--install', process.env.BUILD_DIR, '--prefix', prefix]);
  const binary = join(prefix, 'bin/ergo-mcp-proxy');
  await output([binary, 'check', '-c', 'share/ergo-mcp-proxy/proxy.conf.example'], { cwd: prefix });
  const graph = readFileSync(join(prefix, 'share/ergo-mcp-proxy/network-graph.html'), 'utf8');
  assert.match(graph, /\{\{data\}\}.*function layOut/s);

  const units = ['.service', '@.service', '.socket'].map((suffix) =>
    join(prefix, `lib/systemd/system/ergo-mcp-proxy${suffix}`),
  );
  const [service, template] = units.map((path) => readFileSync(path, 'utf8'));
  assert.ok(service.includes(`\nExecStart="${binary}" -c /etc/ergo-mcp-proxy/proxy.conf\n`));
  assert.ok(template.includes(`\nExecStart="${binary}" -c /etc/ergo-mcp-proxy/%i.conf\n`));
  // Instances share nothing.
  for (const key of ['User', 'CacheDirectory', 'StateDirectory', 'EnvironmentFile']) {
    assert.match(template, new RegExp(`^${key}=.*%i`, 'm'));
  }
  assert.doesNotMatch(service + template, /@[A-Z]+@/);
  // A key that systemd does not know is only a warning, which names the unit.
  assert.doesNotMatch(
    await output(['systemd-analyze', 'verify', '--man=no', ...units]),
    /ergo-mcp-proxy/,
  );

  const manual = readFileSync(join(prefix, 'share/man/man1/ergo-mcp-proxy.1'), 'utf8').replaceAll(
    '\\-',
    '-',
  );
  for (const [flag] of (await output([binary, '--help'])).matchAll(/--[a-z-]+/g)) {
    assert.ok(manual.includes(flag), `the manual page lacks ${flag}`);
  }
});
