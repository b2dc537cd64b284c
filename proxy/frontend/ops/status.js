// The status page. Names and messages come from the upstream, so they only ever become text nodes.
const POLL_MS = 1000;
const PATIENCE_MS = 5000;
const CHART_SECONDS = 60;
const NONE = '–';

// The five outcomes, as the three things that a reader tells apart.
const KINDS = { hit: ['hit', 'stale'], miss: ['miss', 'joined'], bypass: ['bypass'] };
const ALL = Object.values(KINDS).flat();
const UPSTREAM = [...KINDS.miss, ...KINDS.bypass];

const $ = (id) => document.getElementById(id);
const main = document.querySelector('main');

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

// Leaves alone what has not changed, so that a selection outlives the next poll.
function fill(id, children) {
  const parent = $(id);
  const nodes = children.map((child) => (typeof child === 'string' ? new Text(child) : child));
  nodes.forEach((node, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(node);
    else if (!old.isEqualNode(node)) old.replaceWith(node);
  });
  while (parent.childNodes.length > nodes.length) parent.lastChild.remove();
}

const write = (id, text) => fill(id, [text]);

// Figures

const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const tally = (stats, outcomes, field = 'count') => sum(outcomes, (name) => stats.calls[name][field]);
const allStats = (snapshot) => [...snapshot.endpoints, snapshot.unlisted];

const whole = (n) => Math.round(n).toLocaleString('en-US');
const counted = (n, one, many = `${one}s`) => `${whole(n)} ${n === 1 ? one : many}`;
const percent = (share) => `${Math.floor(share * 1000 + 1e-9) / 10}%`;

function scaled(value, units) {
  const [size, name] = units.findLast(([least]) => value >= least) ?? units[0];
  const amount = value / size;
  return `${amount < 10 ? Number(amount.toFixed(1)) : whole(amount)} ${name}`;
}

const duration = (us) => scaled(us, [[1, 'µs'], [1e3, 'ms'], [1e6, 's'], [6e7, 'min'], [36e8, 'h'], [864e8, 'd']]);
const size = (bytes) => scaled(bytes, [[1, 'B'], [2 ** 10, 'KB'], [2 ** 20, 'MB'], [2 ** 30, 'GB']]);
const saved = (ms) => (ms > 0 ? duration(ms * 1000) : NONE);

function meanLatency(all, outcomes) {
  const count = sum(all, (stats) => tally(stats, outcomes));
  return count > 0 ? duration(sum(all, (stats) => tally(stats, outcomes, 'total_us')) / count) : NONE;
}

// The parts of the page

function showHealth(tone, text) {
  $('health').className = tone;
  write('health', text);
}

function showTotals(snapshot) {
  const all = allStats(snapshot);
  const calls = sum(all, (stats) => tally(stats, ALL));
  const hits = sum(all, (stats) => tally(stats, KINDS.hit));
  const { cache } = snapshot;
  write('ratio', calls > 0 ? percent(hits / calls) : NONE);
  write('ratio-note', calls > 0 ? `${whole(hits)} of ${counted(calls, 'call')}` : 'no calls yet');
  write('saved', saved(sum(all, (stats) => stats.saved_ms)));
  write('saved-note', `in ${duration(snapshot.uptime_ms * 1000)} of running`);
  write('latency', meanLatency(all, KINDS.hit));
  write('latency-note', calls > hits ? `against ${meanLatency(all, UPSTREAM)} upstream` : 'on average');
  write('size', cache.off ? 'Off' : size(cache.bytes));
  write('size-note', cache.off ? 'started with --no-cache' : [
    `of ${size(cache.max_size)}`,
    counted(cache.entries, 'entry', 'entries'),
    ...(cache.evictions > 0 ? [`${whole(cache.evictions)} evicted`] : []),
  ].join(' · '));
}

function showUpstream({ upstream, cache, watches }) {
  showHealth(upstream.usable ? 'hit' : 'bad', upstream.usable ? 'Upstream ready' : 'Upstream down');
  const problems = [
    !upstream.usable && `The upstream is not usable: ${upstream.problem || 'it is starting'}.`,
    upstream.sign_in !== upstream.problem && upstream.sign_in && `OAuth: ${upstream.sign_in}.`,
    !upstream.healthy && 'The health check is failing, so stale answers are served and new ones are suspect.',
    ...watches.filter((watch) => watch.failing).map((watch) =>
      `The watch ${watch.name} ${watch.has_worked ? 'is failing' : 'has never succeeded'}: ${watch.error}`),
    !cache.usable && !cache.off && 'The cache directory cannot be used, so nothing is stored.',
    cache.failed_writes > 0 && `${counted(cache.failed_writes, 'write')} to the cache failed.`,
  ].filter(Boolean);
  $('problem').hidden = problems.length === 0;
  write('problem', problems.join(' '));
  fill('upstream', Object.entries({
    Server: upstream.name,
    Transport: upstream.transport,
    Protocol: upstream.revision,
    Running: whole(upstream.running),
    Queued: whole(upstream.queued),
    Restarts: whole(upstream.restarts),
  }).map(([name, value]) => element('div', '', element('dt', '', name), element('dd', '', value || NONE))));
}

function showRepeats({ endpoints, cache }) {
  const repeated = endpoints
    .filter((e) => e.repeats > 0 && !e.cached && !e.writes && !e.built_in && !cache.off)
    .sort((a, b) => b.repeats - a.repeats);
  $('advice').hidden = repeated.length === 0;
  fill('repeats', repeated.map((e) => element(
    'li', '', element('code', '', e.name),
    `: ${whole(e.repeats)} of ${counted(tally(e, ALL), 'call')}. If it only reads, give it a `,
    element('code', '', 'ttl'), '.',
  )));
}

function describe(endpoint) {
  if (endpoint.built_in) return 'the proxy’s own';
  const notes = [!endpoint.listed && 'no longer listed', !endpoint.cached && 'not cached', endpoint.rule];
  return notes.filter(Boolean).join(', ');
}

function hitRatio(endpoint, calls) {
  if (!endpoint.cached || calls === 0) return [NONE];
  const share = tally(endpoint, KINDS.hit) / calls;
  const bar = element('i');
  bar.style.width = percent(share);
  return [element('span', 'meter', bar), element('span', '', percent(share))];
}

const COLUMNS = {
  Endpoint: (e) => [element('code', '', e.name), element('small', '', describe(e))],
  Calls: (e, calls) => [whole(calls)],
  'Hit ratio': hitRatio,
  'Hit latency': (e) => [meanLatency([e], KINDS.hit)],
  'Miss latency': (e) => [meanLatency([e], UPSTREAM)],
  'Typical tokens': (e, calls) => [e.tokens > 0 && calls > 0 ? whole(e.tokens / calls) : NONE],
  Failures: (e) => [e.failures > 0 ? element('span', 'failed', whole(e.failures)) : NONE],
  'Time saved': (e) => [saved(e.saved_ms)],
};

function row(endpoint) {
  const calls = tally(endpoint, ALL);
  return element('tr', calls > 0 ? '' : 'idle', ...Object.entries(COLUMNS).map(([label, content]) => {
    const cell = element('td', '', ...content(endpoint, calls));
    cell.dataset.label = label;
    return cell;
  }));
}

function showEndpoints({ endpoints }) {
  fill('columns', Object.keys(COLUMNS).map((label) => element('th', '', label)));
  fill('rows', endpoints
    .filter((e) => (e.listed && !e.built_in) || tally(e, ALL) > 0)
    .sort((a, b) => tally(b, ALL) - tally(a, ALL))
    .map(row));
}

// The chart. The proxy keeps only totals, so the history starts when the page opens.

let seconds = [];
let previous;

function record(snapshot) {
  const totals = Object.values(KINDS).map((kind) => sum(allStats(snapshot), (stats) => tally(stats, kind)));
  const elapsed = previous ? (snapshot.uptime_ms - previous.uptime) / 1000 : 0;
  if (elapsed < 0) seconds = []; // The proxy has restarted.
  if (elapsed > 0) {
    // A tab in the background polls seldom, and its calls are spread over the gap.
    const rates = totals.map((total, i) => Math.max(0, total - previous.totals[i]) / elapsed);
    const gap = Math.min(CHART_SECONDS, Math.max(1, Math.round(elapsed)));
    seconds = [...seconds, ...Array(gap).fill(rates)].slice(-CHART_SECONDS);
  }
  previous = { totals, uptime: snapshot.uptime_ms };
}

function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 4, 6, 8, 10].find((step) => step * power >= value);
}

function column(rates, top) {
  const node = element('div');
  Object.keys(KINDS).forEach((kind, i) => {
    if (!(rates[i] > 0)) return;
    node.appendChild(element('i', kind)).style.height = `${(100 * rates[i]) / top}%`;
    node.title += `${kind}: ${whole(rates[i])}\n`;
  });
  return node;
}

function showChart() {
  const top = roundUp(Math.max(4, ...seconds.map((rates) => sum(rates, Number))));
  write('scale-top', whole(top));
  write('scale-middle', whole(top / 2));
  const padded = [...Array(CHART_SECONDS - seconds.length).fill([]), ...seconds];
  fill('chart', padded.map((rates) => column(rates, top)));
}

function show(snapshot) {
  record(snapshot);
  for (const part of [showTotals, showUpstream, showChart, showRepeats, showEndpoints]) part(snapshot);
  write('version', snapshot.version);
  write('footer', `${counted(snapshot.connections, 'connection')} · ${counted(snapshot.sessions, 'MCP session')}`
    + ' · latencies and tokens are means since the start');
  main.className = '';
  main.hidden = false;
  $('login').hidden = true;
}

// Polling, and the key

let timer;

function askForKey(error) {
  sessionStorage.removeItem('key');
  showHealth('', '');
  write('login-error', error);
  main.hidden = true;
  $('login').hidden = false;
  $('key').select();
}

// A header holds bytes, so a key beyond ASCII goes as its UTF-8.
const bearer = (key) => `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}`;

async function poll() {
  const key = sessionStorage.getItem('key');
  try {
    const reply = await fetch('?format=json', {
      headers: key ? { Authorization: bearer(key) } : {},
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    if (reply.status === 401) return askForKey(key ? 'That is not the key.' : '');
    if (!reply.ok) throw new Error(reply.statusText);
    show(await reply.json());
  } catch {
    showHealth('bad', 'The proxy does not answer');
    main.className = 'outdated';
  }
  pollSoon();
}

function pollSoon() {
  clearTimeout(timer);
  timer = setTimeout(poll, POLL_MS);
}

$('login').addEventListener('submit', (event) => {
  event.preventDefault();
  sessionStorage.setItem('key', $('key').value.trim());
  $('key').value = '';
  poll();
});

const first = JSON.parse($('snapshot').textContent);
if (first) {
  show(first);
  pollSoon();
} else if (sessionStorage.getItem('key')) {
  poll();
} else {
  askForKey('');
}
