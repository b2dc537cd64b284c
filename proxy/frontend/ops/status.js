// The status page. Names and messages come from the upstream, so they only ever become text nodes.
const POLL_MS = 1000;
const PATIENCE_MS = 5000;
const CHART_SECONDS = 60;
const RECENT_MS = 3600 * 1000; // how long a restart or a call to an unknown tool stays at the top
const SLOW_POLL_MS = 3000; // after which a watch is not answering
const NAMED_MAX = 3; // tools in one notice
const NONE = '–';

const $ = (id) => document.getElementById(id);
const main = document.querySelector('main');

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

const code = (text, className = '') => element('code', className, text);

// Leaves alone what has not changed, so that a selection outlives the next poll.
function patch(parent, children) {
  const nodes = children.map((child) => (typeof child === 'string' ? new Text(child) : child));
  nodes.forEach((node, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(node);
    else if (old.isEqualNode(node)) return;
    else if (old.cloneNode().isEqualNode(node.cloneNode())) patch(old, [...node.childNodes]);
    else old.replaceWith(node);
  });
  while (parent.childNodes.length > nodes.length) parent.lastChild.remove();
}

const fill = (id, children) => patch($(id), children);
const write = (id, text) => fill(id, [text]);

// Figures

const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const tally = (stats, ...outcomes) => sum(outcomes, (name) => stats.calls[name].count);
const allStats = (snapshot) => [...snapshot.endpoints, snapshot.unlisted];

const calls = (stats) => tally(stats, ...Object.keys(stats.calls));

// A stale answer that took the place of a failure is no hit, and has saved no call.
const hits = (stats) => tally(stats, 'hit', 'stale') - stats.stale_if_error;
const callsSaved = (stats) => Math.max(0, hits(stats) + tally(stats, 'joined') - stats.refreshes);
const tokensSaved = (stats) => stats.original_tokens - stats.tokens;
// Each count lacks some failures: those behind stale answers, or those of the proxy's own.
const failures = (stats) => Math.max(stats.failures + stats.stale_if_error, stats.upstream_failures);

// The means are NaN while there is nothing to take a mean of.
const hitUs = (all) => sum(all, (stats) => stats.calls.hit.total_us) / sum(all, (stats) => tally(stats, 'hit'));
const upstreamUs = (all) => (1000 * sum(all, (stats) => stats.answer_ms)) / sum(all, (stats) => stats.answers);

const whole = (n) => Math.round(n).toLocaleString('en-US');
const brief = (n) => (Math.abs(n) < 1e5 ? whole(n) : n.toLocaleString('en-US', { notation: 'compact' }));
const counted = (n, one, many = `${one}s`) => `${whole(n)} ${n === 1 ? one : many}`;
const percent = (share) => `${Math.floor(share * 1000 + 1e-9) / 10}%`;

function scaled(value, units) {
  const [size, name] = units.findLast(([least]) => value >= least) ?? units[0];
  const amount = value / size;
  return `${amount < 10 ? Number(amount.toFixed(1)) : whole(amount)} ${name}`;
}

const duration = (us) => scaled(us, [[1, 'µs'], [1e3, 'ms'], [1e6, 's'], [6e7, 'min'], [36e8, 'h'], [864e8, 'd']]);
const size = (bytes) => scaled(bytes, [[1, 'B'], [2 ** 10, 'KB'], [2 ** 20, 'MB'], [2 ** 30, 'GB']]);
const saved = (ms) => duration(ms * 1000);
const upstreamTime = (us) => (us < 1000 ? '< 1 ms' : duration(us));
const orNone = (value, format) => (Number.isNaN(value) ? NONE : format(value));

function clock(ms) {
  const date = new Date(ms);
  const time = date.toLocaleTimeString('en-GB');
  return date.toDateString() === new Date().toDateString() ? time : `${date.toLocaleDateString('sv')} ${time}`;
}

const lastFailure = ({ last_code: status, last_failure: failure }) =>
  `${status ? `${status} ` : ''}at ${clock(failure.at_ms)}: ${failure.text}`;
const isSilent = (watch) => watch.polling_ms >= SLOW_POLL_MS;

// The troubles at the top, the gravest first. Each function takes the snapshot and gives a list of
// notices, in which false stands for none.

const notice = (tone, title, ...details) =>
  element('li', `card notice ${tone}`, element('b', '', title), ' ', ...details);
const isRecent = (incident, snapshot) => Boolean(incident) && snapshot.now_ms - incident.at_ms < RECENT_MS;
const withCommands = (text) => text.split('`').map((part, i) => (i % 2 ? code(part, 'copy') : part));

const upstreamTroubles = ({ upstream }) => [
  upstream.sign_in && notice('bad', upstream.needs_sign_in ? 'A sign-in is needed:' : 'OAuth is failing:',
    ...withCommands(upstream.sign_in)),
  !upstream.usable && upstream.frozen_ms === 0 && !(upstream.sign_in && upstream.problem.includes(upstream.sign_in))
    && notice('bad', 'The upstream is not usable:', upstream.problem || 'it is starting'),
  upstream.frozen_ms > 0 && notice('bad', 'The child is frozen, or blocked by a slow call.',
    `It has answered nothing for ${saved(upstream.frozen_ms)}, not even a ping.`),
  !upstream.healthy && notice('bad', 'The health check is failing.', 'Stale answers are served, and new ones are suspect.'),
];

const reloadTroubles = ({ refused_reload: refusal, needs_restart: keys }) => [
  keys && notice('miss', 'A restart is needed.', 'These settings have changed, and a reload cannot apply them: ', code(keys)),
  refusal && notice('bad', `A reload was refused at ${clock(refusal.at_ms)}.`,
    'The configuration stays as it was.', element('pre', '', refusal.text)),
];

const cacheTroubles = ({ cache }) => [
  !cache.usable && !cache.off && notice('bad', 'The cache directory cannot be used.', 'Nothing is stored.'),
  cache.failed_writes > 0 && notice('miss', `${counted(cache.failed_writes, 'write')} to the cache failed.`),
];

const fleetTroubles = ({ fleet }) => [
  fleet && !fleet.joined && notice('bad', 'The shared store cannot be used, so this proxy is on its own:',
    fleet.problem || 'it is connecting'),
  fleet?.full && notice('miss', 'The shared store is full.', 'New answers stay on this proxy.'),
];

const watchTroubles = ({ watches }) => watches.flatMap((watch) => [
  isSilent(watch) && notice('bad', `The watch ${watch.name} is not answering.`,
    `Its poll has waited for ${saved(watch.polling_ms)}, so a change would go unseen.`),
  watch.failing && notice('bad', `The watch ${watch.name} ${watch.has_worked ? 'is failing' : 'has never succeeded'}:`, watch.error),
]);

const toolTroubles = ({ endpoints }) => [['failing', 'bad'], ['suspect', 'miss']].map(([state, tone]) => {
  const tools = endpoints.filter((e) => e[state] && e.listed);
  const lines = tools.slice(0, NAMED_MAX).map((e) => element('p', '', code(e.name), ` ${lastFailure(e)}`));
  if (tools.length > NAMED_MAX) lines.push(element('p', '', `Filter the table by “${state}” to see them all.`));
  return tools.length > 0 && notice(tone, `${counted(tools.length, 'tool is', 'tools are')} ${state}.`, ...lines);
});

function recentTroubles(snapshot) {
  const { upstream, unknown } = snapshot;
  const names = unknown.latest.filter((call) => isRecent(call, snapshot));
  return [
    upstream.usable && isRecent(upstream.last_loss, snapshot) && notice('miss',
      `The upstream was ${upstream.transport === 'stdio' ? 'restarted' : 'reconnected'} after a failure at ${clock(upstream.last_loss.at_ms)}:`,
      upstream.last_loss.text),
    names.length > 0 && notice('miss', `${counted(unknown.count, 'call')} to unknown tools,`,
      `the last at ${clock(names[0].at_ms)}: `, ...names.flatMap((call) => [', ', code(call.text)]).slice(1)),
  ];
}

const TROUBLES = [upstreamTroubles, reloadTroubles, cacheTroubles, fleetTroubles, watchTroubles, toolTroubles, recentTroubles];

function showTroubles(snapshot) {
  fill('troubles', TROUBLES.flatMap((find) => find(snapshot)).filter(Boolean));
}

// The totals, the upstream and the advice

function showHealth(tone, text) {
  $('health').className = tone;
  write('health', text);
}

function showTile(id, figure, note) {
  write(id, figure);
  write(`${id}-note`, note);
}

function showTotals(snapshot) {
  const all = allStats(snapshot);
  const total = (value) => sum(all, value);
  const { cache } = snapshot;
  const [joined, original] = [total((stats) => tally(stats, 'joined')), total((stats) => stats.original_tokens)];
  showTile('ratio', orNone(total(hits) / total(calls), percent),
    total(calls) > 0 ? `${whole(total(hits))} of ${counted(total(calls), 'call')}` : 'no calls yet');
  showTile('calls-saved', brief(total(callsSaved)), `with ${counted(joined, 'joined call')}`);
  showTile('tokens-saved', brief(total(tokensSaved)), `${brief(total((stats) => stats.tokens))} sent in place of ${brief(original)}`);
  showTile('saved', total((stats) => stats.saved_ms) > 0 ? saved(total((stats) => stats.saved_ms)) : NONE,
    `in ${saved(snapshot.uptime_ms)} of running`);
  showTile('latency', orNone(hitUs(all), duration),
    Number.isNaN(upstreamUs(all)) ? 'on average' : `against ${upstreamTime(upstreamUs(all))} upstream`);
  showTile('size', cache.off ? 'Off' : size(cache.bytes), cache.off ? 'started with --no-cache' : [
    `of ${size(cache.max_size)}`,
    counted(cache.entries, 'entry', 'entries'),
    ...(cache.evictions > 0 ? [`${whole(cache.evictions)} evicted`] : []),
  ].join(' · '));
}

function showUpstream({ upstream }) {
  const trouble = (upstream.frozen_ms > 0 && 'silent') || (!upstream.usable && 'down') || (!upstream.healthy && 'unhealthy');
  showHealth(trouble ? 'bad' : 'hit', `Upstream ${trouble || 'ready'}`);
  fill('upstream', Object.entries({
    Server: upstream.name,
    Transport: upstream.transport,
    Protocol: upstream.revision,
    Running: whole(upstream.running),
    Queued: whole(upstream.queued),
    Restarts: whole(upstream.restarts),
  }).map(([name, value]) => element('div', '', element('dt', '', name), element('dd', '', value || NONE))));
}

// The lines get pasted into the configuration, so a name that would mean more there is left out.
function showAdvice({ endpoints, config_file: file, pid }) {
  const repeated = endpoints
    .filter((e) => e.lacks_ttl && e.repeats > 0 && e.answers > 0 && calls(e) > e.failures && /^[\w./-]+$/.test(e.name))
    .sort((a, b) => b.repeats - a.repeats)
    .slice(0, NAMED_MAX);
  $('advice').hidden = repeated.length === 0;
  fill('repeats', repeated
    .flatMap((e) => [' · ', code(e.name), `: ${whole(e.repeats)} of ${counted(calls(e), 'call')}`])
    .slice(1));
  write('advice-lines', `[endpoint ${repeated.map((e) => e.name).sort().join(' ')}]\nttl = 1m`);
  fill('advice-file', file ? [code(file)] : ['a configuration file']);
  fill('advice-reload', file
    ? ['Then reload with ', code(`kill -HUP ${pid}`, 'copy'), '. Under systemd that is ', code('systemctl reload ergo-mcp-proxy', 'copy'),
      ', and for a container ', code('docker kill -s HUP NAME'), '.']
    : ['This proxy has none to reload, so start it again with ', code('-c FILE'), '.']);
}

// The tables

const named = (name, note) => [code(name), element('small', '', note)];
const toned = (text) => element('span', 'failed', text);
const failed = (count) => (count > 0 ? toned(brief(count)) : NONE);

// A cell is a text, a node or a list of them. A failure and a note each get a line below the cells.
function row(className, cells, failure, note) {
  const node = element('tr', className, ...cells.map((cell) => element('td', '', ...[cell].flat())));
  if (failure) node.append(element('td', 'failure', failure));
  if (note) node.append(element('td', 'note', note));
  return node;
}

function showTable(id, headings, rows) {
  const head = element('thead', '', element('tr', '', ...headings.map((text) => element('th', '', text))));
  fill(id, rows.length > 0 ? [head, element('tbody', '', ...rows)] : []);
}

function stateOf(watch) {
  if (isSilent(watch)) return toned(`not answering for ${saved(watch.polling_ms)}`);
  if (watch.failing) return toned('failing');
  return watch.polled_at_ms > 0 ? 'working' : 'starting';
}

function showWatches({ watches }) {
  showTable('watches', ['Watch', 'State', 'Last poll', 'Last change'], watches.map((watch) => row(
    watch.failing || isSilent(watch) ? 'failing' : '',
    [
      named(watch.name, `polls ${watch.endpoint}${watch.health ? ', checks health' : ''}`),
      stateOf(watch),
      ...[watch.polled_at_ms, watch.changed_at_ms].map((ms) => (ms > 0 ? clock(ms) : NONE)),
    ],
    watch.error,
  )));
}

function showFleet({ fleet }) {
  const headings = ['Shared store', 'State', 'Proxies', 'Shared hits', 'Misses', 'Outages'];
  showTable('fleet', headings, [fleet].filter(Boolean).map(({ address, joined, unpublished }) => row(joined ? '' : 'failing', [
    named(address, !joined && unpublished > 0 ? `${counted(unpublished, 'invalidation')} to publish` : ''),
    joined ? 'joined' : toned('alone'),
    joined ? whole(fleet.members) : NONE,
    brief(fleet.hits),
    brief(fleet.misses),
    failed(fleet.outages),
  ])));
}

function showClients({ clients }) {
  showTable('clients', ['Client', 'Calls', 'From cache', 'Tokens', 'Failures', 'Rate limited'], clients.map((client) => {
    const count = sum(Object.values(client.calls), Number);
    return row('', [
      named(client.name, client.revoked ? 'revoked' : ''),
      brief(count),
      orNone((client.calls.hit + client.calls.stale - client.stale_if_error) / count, percent),
      brief(client.tokens),
      failed(client.failures + client.stale_if_error),
      failed(client.limited),
    ]);
  }));
}

function describe(e) {
  if (e.built_in) return 'the proxy’s own';
  return [!e.listed && 'no longer listed', !e.cached && 'not cached', e.rule].filter(Boolean).join(', ');
}

function describeFailure(e) {
  if (!e.last_failure) return '';
  const stale = e.stale_if_error > 0 ? ` · ${counted(e.stale_if_error, 'call')} got a stale answer instead` : '';
  const [now, before] = e.last_code ? ['Failing now', 'Last failure'] : ['Answers are suspect', 'Last suspect answer'];
  return `${e.failing || e.suspect ? now : before} · ${lastFailure(e)}${stale}`;
}

// The words for the reasons of docs/caching.md. One that is not here is shown as it is.
const MISSED = {
  new: 'new, with no entry yet',
  expired: 'expired',
  invalidated: 'invalidated by a write or a watch',
  refresh: 'refresh asked for',
  'no-original': 'no original stored',
  damaged: 'entry damaged',
  writes: 'the tool writes, or may',
  'no-ttl': 'no ttl',
  'cache-off': '--no-cache',
  'no-store': 'no-store asked for',
  rate: 'beyond a rate',
  'no-session': 'no session',
  private: 'private to the caller',
};
const NOT_STORED = {
  failure: 'a failure',
  'no-cache': 'marked no-cache',
  'may-be-failure': 'may be a failure',
  'no-ttl': 'no ttl',
  private: 'private to the caller',
  invalidated: 'invalidated meanwhile',
  purged: 'purged meanwhile',
  superseded: 'superseded by a later call',
  'too-large': 'too large for max_size',
  'store-unusable': 'the store is unusable',
};

function describeReasons(e) {
  return [[e.cached ? 'Missed' : 'Passed on', e.missed, MISSED], ['Not stored', e.not_stored, NOT_STORED]]
    .map(([title, counts, words]) => [title, Object.entries(counts)
      .sort(([, a], [, b]) => b - a)
      .map(([token, count]) => `${words[token] ?? token} (${brief(count)})`)])
    .filter(([, reasons]) => reasons.length > 0)
    .map(([title, reasons]) => `${title}: ${reasons.join('; ')}`)
    .join(' · ');
}

function meter(share, e) {
  const bars = Object.entries({ hit: share, bad: e.stale_if_error / calls(e) }).map(([tone, part]) => {
    const bar = element('i', tone);
    bar.style.width = percent(part);
    return bar;
  });
  return [percent(share), element('span', 'meter', ...bars)];
}

// For each heading: the value to sort by, which is NaN if there is none, and how to show it.
const COLUMNS = {
  Endpoint: [(e) => e.name, (name, e) => named(name, describe(e))],
  Calls: [calls, brief],
  'Hit ratio': [(e) => (e.cached ? hits(e) / calls(e) : NaN), meter],
  'Hit latency': [(e) => hitUs([e]), duration],
  'Upstream latency': [(e) => upstreamUs([e]), upstreamTime],
  'Typical tokens': [(e) => e.tokens / calls(e) || NaN, brief],
  'Tokens saved': [(e) => (e.tokens > 0 ? tokensSaved(e) : NaN), brief],
  'Time saved': [(e) => e.saved_ms || NaN, saved],
  Failures: [failures, failed],
};

let latest; // the snapshot on show
let sorting = { heading: 'Calls', sign: -1 };
let isSorted = true; // false once the figures have outgrown the order of the rows
let places = new Map(); // by a tool's name. Only a click on a heading moves a row.

// Rows without a value come last in both directions.
function compareValues(a, b) {
  const [x, y] = [a, b].map((e) => COLUMNS[sorting.heading][0](e));
  const order = typeof x === 'string' ? x.localeCompare(y) : x - y;
  return Number.isNaN(x) - Number.isNaN(y) || sorting.sign * order || 0;
}

const compare = (a, b) => compareValues(a, b) || a.name.localeCompare(b.name);

function endpointRow(e) {
  const cells = Object.values(COLUMNS).map(([value, format]) => orNone(value(e), (known) => format(known, e)));
  const state = (e.failing && 'failing') || (e.suspect && 'suspect') || (calls(e) > 0 ? '' : 'idle');
  return row(state, cells, describeFailure(e), describeReasons(e));
}

function showEndpoints({ endpoints }) {
  const all = endpoints.filter((e) => (e.listed && !e.built_in) || calls(e) > 0);
  for (const e of all.filter(({ name }) => !places.has(name)).sort(compare)) places.set(e.name, places.size);
  const words = $('filter').value.toLowerCase().split(/\s+/);
  const shown = all
    .filter((e) => words.every((word) => `${e.name} ${describe(e)} ${describeFailure(e)} ${describeReasons(e)}`.toLowerCase().includes(word)))
    .sort((a, b) => places.get(a.name) - places.get(b.name));
  fill('rows', shown.map(endpointRow));
  write('shown', `${shown.length < all.length ? `${shown.length} of ` : ''}${counted(all.length, 'tool')} · rows keep their order until you sort`);
  isSorted = shown.every((e, i) => i === 0 || compareValues(shown[i - 1], e) <= 0);
  for (const cell of $('columns').children)
    cell.ariaSort = isSorted && cell.textContent === sorting.heading ? (sorting.sign > 0 ? 'ascending' : 'descending') : null;
}

function sortBy(heading) {
  const firstSign = heading === 'Endpoint' ? 1 : -1;
  if (heading !== sorting.heading) sorting = { heading, sign: firstSign };
  else if (isSorted) sorting.sign = -sorting.sign;
  places = new Map();
  showEndpoints(latest);
}

// The chart. The proxy keeps only totals, so the history starts when the page opens.

const KINDS = {
  hit: ['Hits', hits],
  miss: ['Misses', (stats) => tally(stats, 'miss', 'joined')],
  bypass: ['Not cached', (stats) => tally(stats, 'bypass')],
  bad: ['Stale on failure', (stats) => stats.stale_if_error],
};

let seconds = [];
let previous;

function record(snapshot) {
  const totals = Object.values(KINDS).map(([, count]) => sum(allStats(snapshot), count));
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
    node.title += `${KINDS[kind][0]}: ${whole(rates[i])}\n`;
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

let answeredAt;

function show(snapshot) {
  latest = snapshot;
  answeredAt = Date.now();
  const parts = [record, showTroubles, showTotals, showUpstream, showChart, showAdvice, showWatches, showFleet, showClients, showEndpoints];
  for (const part of parts) part(snapshot);
  write('version', snapshot.version);
  write('footer', `${counted(snapshot.connections, 'connection')} · ${counted(snapshot.sessions, 'MCP session')}`
    + ' · latencies and tokens are means since the start');
  main.hidden = false;
  $('login').hidden = $('outage').hidden = true;
}

// Polling, and the key

let timer;
let polls = 0;

function askForKey(error) {
  sessionStorage.removeItem('key');
  showHealth('', '');
  write('login-error', error);
  main.hidden = $('outage').hidden = true;
  $('login').hidden = false;
  $('key').select();
}

// A header holds bytes, so a key beyond ASCII goes as its UTF-8.
const bearer = (key) => `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}`;

// The proxy says invalid_token only of a key that reached it. A relay may answer 401 as well.
function explainRefusal(reply, body, key, wasTyped) {
  if (reply.status === 403)
    return body.includes('admin = on')
      ? 'That key belongs to a client without admin = on, which may call tools but not see this page.'
      : 'The request was refused with status 403. Reload the page to see why.';
  if (!key) return '';
  if (!reply.headers.get('WWW-Authenticate')?.includes('invalid_token'))
    return 'The key did not reach the proxy. A relay in front of it may need a sign-in, or drop Authorization.';
  return wasTyped ? 'That is not the key.' : 'The key that this tab had is no longer accepted.';
}

function showOutage() {
  showHealth('bad', 'The proxy does not answer');
  $('outage').hidden = main.hidden;
  if (answeredAt)
    write('outage', `The proxy last answered at ${clock(answeredAt)}, ${saved(Date.now() - answeredAt)} ago. All below is from then.`);
}

async function poll(wasTyped = false) {
  const [key, number] = [sessionStorage.getItem('key'), ++polls];
  try {
    const reply = await fetch('?format=json', {
      headers: key ? { Authorization: bearer(key) } : {},
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    const body = await reply.text();
    if (number !== polls) return; // Another key has been entered since.
    if (reply.status === 401 || reply.status === 403) return askForKey(explainRefusal(reply, body, key, wasTyped));
    if (!reply.ok) throw new Error(reply.statusText);
    show(JSON.parse(body));
  } catch {
    if (number !== polls) return;
    showOutage();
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
  write('login-error', '');
  clearTimeout(timer);
  poll(true);
});

$('filter').addEventListener('input', () => showEndpoints(latest));
for (const heading of Object.keys(COLUMNS)) {
  const button = element('button', '', heading);
  button.addEventListener('click', () => sortBy(heading));
  $('columns').append(element('th', '', button));
}

const first = JSON.parse($('snapshot').textContent);
if (first) {
  show(first);
  pollSoon();
} else if (sessionStorage.getItem('key')) {
  poll();
} else {
  askForKey('');
}
