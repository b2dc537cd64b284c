// The servers of a session, each with fresh data of its own. The files are those of pinned npm
// packages; the log, the large JSON file, the pages and the graph are generated.
import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { defer, listen, repoPath, seeded, tempDir } from '../../e2e/support/index.js';
import { documentData } from '../document.js';

const installed = (path) => repoPath(`tests/node_modules/${path}`);
const ours = (path) => repoPath(`tests/bench/session/node_modules/${path}`);
const FILESYSTEM = '@modelcontextprotocol/server-filesystem';

// A command line that runs a server in `dir`, with these variables.
const command = (dir, env, ...words) => [
  'env', '-C', dir, ...Object.entries(env).map((pair) => pair.join('=')), process.execPath, ...words,
];

// Each run of a server gets the same path, since paths in answers cost tokens too.
function freshDir(t, name) {
  const dir = join(tmpdir(), `session-${process.pid}-${name}`);
  mkdirSync(dir);
  defer(t, () => rmSync(dir, { recursive: true }));
  return dir;
}

const TOWNS = ['Tartu', 'Porto', 'Ghent', 'Turku', 'Graz', 'Lyon', 'Brno', 'Cork'];
const GOODS = ['hinges', 'brass screws', 'oak boards', 'lamp oil', 'rope', 'canvas', 'glue'];

function generate(length, make) {
  const random = seeded(7);
  return Array.from({ length }, (_, n) => make(n, random));
}

export const ORDERS = generate(300, (n, random) => ({
  id: `A-${1000 + n}`,
  town: TOWNS[random(TOWNS.length)],
  goods: GOODS[random(GOODS.length)],
  total: `${random(900) + 10}.${random(90) + 10}`,
}));

const LOG = generate(2000, (n, random) => {
  const time = new Date(Date.UTC(2026, 2, 1, 9, 0, n)).toISOString();
  if (n === 1412) return `${time} ERROR payment failed`;
  if (n === 1413) return `${time} INFO   cause: certificate of pay.example expired`;
  return `${time} INFO GET /orders/${ORDERS[random(300)].id} 200 ${random(90)} ms`;
});

export const LARGE = documentData({ key: 1, rows: 36_000 });

function files(t) {
  const dir = freshDir(t, 'files');
  for (const name of ['ajv', 'mime-db', 'express', 'js-yaml']) cpSync(installed(name), join(dir, name), { recursive: true });
  writeFileSync(join(dir, 'shop.log'), `${LOG.join('\n')}\n`);
  writeFileSync(join(dir, 'large.json'), JSON.stringify(LARGE));
  return { dir, argv: command(dir, {}, installed(`${FILESYSTEM}/dist/index.js`), dir) };
}

// One commit for each of sixty files, and then the change between two releases of a real package.
function git(t) {
  const dir = freshDir(t, 'git');
  const date = '2026-03-01T09:00:00Z';
  const env = { ...process.env, GIT_CONFIG_GLOBAL: '/dev/null', GIT_AUTHOR_DATE: date, GIT_COMMITTER_DATE: date };
  const run = (...words) => execFileSync('git', words, { cwd: dir, env, encoding: 'utf8' });
  const commit = (message) => {
    run('add', '-A');
    run('-c', 'user.name=Test', '-c', 'user.email=test@example.com', 'commit', '-qm', message);
  };
  run('init', '-qb', 'main');
  const sources = readdirSync(installed('ajv/lib'), { recursive: true }).filter((name) => name.endsWith('.ts'));
  for (const name of sources.sort().slice(0, 60)) {
    cpSync(installed(`ajv/lib/${name}`), join(dir, 'lib', name));
    commit(`Add ${name}`);
  }
  for (const release of ['filesystem-text', FILESYSTEM]) {
    cpSync(installed(`${release}/dist`), join(dir, 'server'), { recursive: true });
    commit(`Take the server from ${release}`);
  }
  writeFileSync(join(dir, 'TODO.md'), 'Write the release notes.\n');
  const logs = { MCP_LOG_LEVEL: 'error', LOGS_DIR: tempDir(t), GIT_BASE_DIR: dir };
  return { dir, run, argv: command(dir, logs, ours('@cyanheads/git-mcp-server/dist/index.js')) };
}

const cells = (tag, values) => `<tr>${values.map((value) => `<${tag}>${value}</${tag}>`).join('')}</tr>`;
const PAGES = {
  '/orders': `<title>Orders</title><h1>Orders</h1><table>${cells('th', Object.keys(ORDERS[0]))}
    ${ORDERS.map(({ id, ...rest }) => cells('td', [`<a href="/${id}">${id}</a>`, ...Object.values(rest)])).join('')}</table>`,
  '/form': `<title>Sign up</title><h1>Sign up</h1><form action="/thanks">
    <label>Name <input name="name"></label><button>Send</button></form>`,
  '/thanks': '<title>Thanks</title><h1>Your number is 4711</h1>',
};

async function browser(t) {
  const dir = tempDir(t);
  const { origin } = await listen(t, (request, response) => {
    response.writeHead(200, { 'content-type': 'text/html' }).end(PAGES[request.url.split('?')[0]]);
  });
  const launchOptions = {
    executablePath: execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim(),
    chromiumSandbox: process.getuid() !== 0,
    args: ['--disable-gpu', '--disable-quic', '--disable-background-networking', '--disable-component-update', '--disable-sync'],
  };
  writeFileSync(join(dir, 'config.json'), JSON.stringify({ browser: { browserName: 'chromium', launchOptions } }));
  return { origin, argv: command(dir, {}, ours('@playwright/mcp/cli.js'), '--headless', '--isolated', '--config', 'config.json') };
}

function memory(t) {
  const dir = tempDir(t);
  const entities = ORDERS.map(({ id, town, goods, total }) => ({
    type: 'entity',
    name: id,
    entityType: 'order',
    observations: [`Ships ${goods} to ${town}`, `Total is ${total}`],
  }));
  const relations = ORDERS.map(({ id, town }) => ({ type: 'relation', from: id, to: town, relationType: 'ships_to' }));
  const file = join(dir, 'memory.jsonl');
  writeFileSync(file, [...entities, ...relations].map((item) => JSON.stringify(item)).join('\n'));
  return { argv: command(dir, { MEMORY_FILE_PATH: file }, installed('@modelcontextprotocol/server-memory/dist/index.js')) };
}

export const SERVERS = { files, git, browser, memory };
