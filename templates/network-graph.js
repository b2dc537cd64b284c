// Draws an answer of Ergo Explorer's identify_address_clusters. The data is the upstream's text,
// so it only ever reaches the page as text nodes.
const NODES_MAX = 1000;
const EDGES_MAX = 5000;
const LABELS_MAX = 40;
const COLORS = ['#2f7ed8', '#e8710a', '#1a9e6b', '#c5479b', '#8a63d2', '#b59a00', '#d64545', '#1aa3b8'];
const NO_CLUSTER_COLOR = '#8b94a3';

const $ = (id) => document.getElementById(id);
const listOf = (value) => (Array.isArray(value) ? value : []);
const count = (n, one, many = `${one}s`) => `${n} ${n === 1 ? one : many}`;
const short = (text) => (text.length > 14 ? `${text.slice(0, 6)}…${text.slice(-5)}` : text);
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

function html(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS($('graph').namespaceURI, tag);
  element.append(...children);
  return setAttributes(element, attributes);
}

// Reading the answer

function readGraph(data) {
  const byAddress = new Map();
  const nodeOf = (address) => {
    // A compact answer ends a long cluster with "...and 12 more".
    if (typeof address !== 'string' || /^\.\.\.and \d+ more$/.test(address)) return undefined;
    if (!byAddress.has(address)) byAddress.set(address, { address, edges: [] });
    return byAddress.get(address);
  };
  const seed = nodeOf(data.seed_address);
  const edges = listOf(data.relationships ?? data.relationships_sample)
    .map((each) => ({
      source: nodeOf(each?.source),
      target: nodeOf(each?.target),
      strength: Number.isFinite(each?.strength) ? each.strength : 1,
      inferred: each?.inferred === true,
    }))
    .filter(({ source, target }) => source && target);
  const clusters = Object.entries(data.clusters ?? {}).map(([name, addresses], index) => {
    const cluster = { name, index, members: listOf(addresses).map(nodeOf).filter(Boolean) };
    for (const node of cluster.members) node.cluster = cluster;
    return cluster;
  });
  listOf(data.addresses ?? data.addresses_sample).forEach(nodeOf);

  const nodes = [...byAddress.values()].slice(0, NODES_MAX);
  const kept = new Set(nodes);
  const drawn = edges
    .filter(({ source, target }) => kept.has(source) && kept.has(target))
    .sort((a, b) => b.strength - a.strength)
    .slice(0, EDGES_MAX);
  for (const edge of drawn) for (const end of new Set([edge.source, edge.target])) end.edges.push(edge);
  return { seed, nodes, edges: drawn, clusters, given: { nodes: byAddress.size, edges: edges.length } };
}

// A part must not pass for the whole.
function summarize(data, { nodes, edges, clusters, given }) {
  if (nodes.length === 0) return 'This answer holds no addresses.';
  const part = (drawn, totals, ...names) => {
    const total = Math.max(...totals.filter(Number.isFinite));
    return (drawn < total ? `${drawn} of ` : '') + count(total, ...names);
  };
  const parts = [
    part(nodes.length, [given.nodes, data.address_count], 'address', 'addresses'),
    part(clusters.length, [clusters.length, data.performance?.cluster_count], 'cluster'),
    part(edges.length, [given.edges, data.relationship_count], 'relationship'),
  ].join(', ');
  const isSample = data.relationships_sample && parts.includes(' of ');
  return `${parts}.${isSample ? ' The server sent a sample: ask with compact = false for all.' : ''}`;
}

// Layout, after Fruchterman and Reingold: all nodes repel, and edges and clusters attract.

const SPACING = 90;

function pull(a, b, forceAt) {
  const [dx, dy] = [b.x - a.x, b.y - a.y];
  const distance = Math.sqrt(dx * dx + dy * dy) || 0.01;
  const force = forceAt(distance) / distance;
  a.dx += dx * force;
  a.dy += dy * force;
  b.dx -= dx * force;
  b.dy -= dy * force;
}

// This visits every pair, so it works on typed arrays.
function repel(nodes) {
  const xs = Float64Array.from(nodes, (node) => node.x);
  const ys = Float64Array.from(nodes, (node) => node.y);
  nodes.forEach((node, i) => {
    let sumX = 0;
    let sumY = 0;
    for (let j = 0; j < xs.length; j++) {
      const dx = xs[i] - xs[j];
      const dy = ys[i] - ys[j];
      const force = 1 / (dx * dx + dy * dy + 0.01);
      sumX += dx * force;
      sumY += dy * force;
    }
    node.dx += sumX * SPACING ** 2;
    node.dy += sumY * SPACING ** 2;
  });
}

function layOut({ nodes, edges, clusters }) {
  const byCluster = [...nodes].sort((a, b) => (a.cluster?.index ?? -1) - (b.cluster?.index ?? -1));
  byCluster.forEach((node, i) => {
    const angle = (2 * Math.PI * i) / nodes.length;
    const radius = SPACING * Math.sqrt(nodes.length) * (0.3 + (i % 7) / 20);
    Object.assign(node, { x: radius * Math.cos(angle), y: radius * Math.sin(angle) });
  });
  const groups = clusters.map(({ members }) => members.filter((node) => 'x' in node));
  const steps = Math.round(clamp(4e7 / nodes.length ** 2, 40, 300));
  for (let step = steps; step > 0; step--) {
    for (const node of nodes) Object.assign(node, { dx: -node.x * 0.5, dy: -node.y * 0.9 });
    repel(nodes);
    for (const { source, target } of edges) {
      const share = Math.min(source.edges.length, target.edges.length);
      pull(source, target, (distance) => distance ** 2 / SPACING / share);
    }
    for (const group of groups) for (const node of group) pull(node, group[0], (distance) => distance);
    for (const node of nodes) {
      const scale = Math.min(1, (SPACING * step) / steps / (Math.hypot(node.dx, node.dy) || 1));
      node.x += node.dx * scale;
      node.y += node.dy * scale;
    }
  }
}

// Drawing. Nodes keep their size at every zoom, so that zooming in separates them.

const data = JSON.parse($('data').textContent) ?? {};
const graph = readGraph(data);
const view = { x: 0, y: 0, scale: 1 };
const strengths = [...new Set(graph.edges.map((edge) => edge.strength))].sort((a, b) => a - b);
let selected;

const colorOf = (cluster) => (cluster ? COLORS[cluster.index % COLORS.length] : NO_CLUSTER_COLOR);
const onScreen = ({ x, y }) => [x * view.scale + view.x, y * view.scale + view.y];
const otherEnd = (edge, node) => (edge.source === node ? edge.target : edge.source);

function draw() {
  for (const edge of graph.edges) {
    const width = 1 + (3 * strengths.indexOf(edge.strength)) / strengths.length;
    edge.element = svg('line', { 'stroke-width': width, class: edge.inferred ? 'inferred' : '' });
    $('graph').append(edge.element);
  }
  const size = graph.nodes.length > 200 ? 0.5 : 1;
  for (const node of graph.nodes) {
    const isSeed = node === graph.seed;
    const r = isSeed ? 14 : size * clamp(6 + Math.sqrt(node.edges.length) * 1.5, 6, 12);
    node.element = svg(
      'g',
      { class: isSeed ? 'node seed' : 'node', tabindex: 0, role: 'button' },
      svg('title', {}, node.address),
      svg('circle', { r, fill: colorOf(node.cluster) }),
      svg('text', { y: r + 13 }, short(node.address)),
    );
    node.element.addEventListener('keydown', ({ key }) => key === 'Enter' && select(node));
    $('graph').append(node.element);
  }
  for (const { name, index, members } of graph.clusters)
    $('cluster').append(new Option(`${short(name)} (${members.length})`, index));
  $('strength').max = Math.max(strengths.length - 1, 0);
}

function place() {
  for (const node of graph.nodes) node.element.setAttribute('transform', `translate(${onScreen(node)})`);
  for (const { source, target, element } of graph.edges) {
    const [[x1, y1], [x2, y2]] = [onScreen(source), onScreen(target)];
    setAttributes(element, { x1, y1, x2, y2 });
  }
  const shown = graph.nodes.filter((node) => node.isShown).length;
  $('graph').classList.toggle('crowded', view.scale < (shown > LABELS_MAX ? 1 : 0.6));
}

function fit() {
  const shown = graph.nodes.filter((node) => node.isShown);
  const { width, height } = $('graph').getBoundingClientRect();
  if (shown.length === 0 || width === 0) return;
  const [xs, ys] = [shown.map((node) => node.x), shown.map((node) => node.y)];
  const [left, right, top, bottom] = [xs, ys].flatMap((all) => [Math.min(...all), Math.max(...all)]);
  view.scale = clamp(Math.min((width - 100) / (right - left), (height - 100) / (bottom - top)), 0.01, 2);
  view.x = (width - (left + right) * view.scale) / 2;
  view.y = (height - (top + bottom) * view.scale) / 2;
  place();
}

function zoom(factor, x = $('graph').clientWidth / 2, y = $('graph').clientHeight / 2) {
  const scale = clamp(view.scale * factor, 0.01, 20);
  view.x = x - ((x - view.x) * scale) / view.scale;
  view.y = y - ((y - view.y) * scale) / view.scale;
  view.scale = scale;
  place();
}

// Search, filters and details

function refresh() {
  const term = $('search').value.trim().toLowerCase();
  const cluster = graph.clusters[$('cluster').value];
  const least = $('strength').valueAsNumber > 0 ? strengths[$('strength').valueAsNumber] : -Infinity;
  const near = new Set([selected, ...(selected?.edges ?? []).map((edge) => otherEnd(edge, selected))]);
  for (const node of graph.nodes) {
    node.isShown = !cluster || node.cluster === cluster;
    node.isMatch = node.isShown && term !== '' && node.address.toLowerCase().includes(term);
    const { classList } = node.element;
    classList.toggle('hidden', !node.isShown);
    classList.toggle('match', node.isMatch);
    classList.toggle('selected', node === selected);
    classList.toggle('dim', term !== '' ? !node.isMatch : Boolean(selected) && !near.has(node));
  }
  for (const edge of graph.edges) {
    const ends = [edge.source, edge.target];
    edge.isShown = edge.strength >= least && ends.every((node) => node.isShown);
    edge.element.classList.toggle('hidden', !edge.isShown);
    edge.element.classList.toggle('dim', selected ? !ends.includes(selected) : term !== '');
  }
  const [nodes, edges] = [graph.nodes, graph.edges].map((all) => all.filter((each) => each.isShown));
  const matches = term !== '' ? ` ${count(nodes.filter((node) => node.isMatch).length, 'match', 'matches')}.` : '';
  $('least').value = least > -Infinity ? `≥ ${least}` : 'any';
  $('shown').textContent =
    `Showing ${count(nodes.length, 'address', 'addresses')} and ${count(edges.length, 'relationship')}.${matches}`;
  place();
}

function detailsOf(node) {
  const facts = {
    Cluster: node.cluster?.name ?? 'none given',
    Relationships: node.edges.length,
    'Total strength': node.edges.reduce((sum, edge) => sum + edge.strength, 0),
  };
  const neighbours = node.edges.map((edge) => {
    const other = otherEnd(edge, node);
    const button = html('button', short(other.address));
    button.addEventListener('click', () => select(other));
    return html('li', button, ` strength ${edge.strength}${edge.inferred ? ', inferred' : ''}`);
  });
  return [
    html('h2', node === graph.seed ? 'Seed address' : 'Address'),
    html('code', node.address),
    html('dl', ...Object.entries(facts).flatMap(([name, value]) => [html('dt', name), html('dd', value)])),
    html('ul', ...neighbours),
  ];
}

function select(node) {
  const hints = [
    'Choose an address for its details.',
    'Drag to move an address or the whole graph, and scroll to zoom.',
    'Each cluster has a colour. Thicker lines are stronger, and dashed ones are inferred.',
  ].map((text) => setAttributes(html('p', text), { class: 'hint' }));
  selected = node;
  $('details').replaceChildren(...(node ? detailsOf(node) : hints));
  refresh();
}

// A press that does not move selects. One that moves drags its node, or else the whole graph.
function onPress(press) {
  const node = graph.nodes.find(({ element }) => element.contains(press.target));
  const moved = node ?? view;
  const start = { x: moved.x, y: moved.y };
  const release = new AbortController();
  let hasMoved = false;
  const listen = (type, listener) => $('graph').addEventListener(type, listener, { signal: release.signal });
  $('graph').setPointerCapture(press.pointerId);
  listen('pointermove', ({ clientX, clientY }) => {
    const [dx, dy] = [clientX - press.clientX, clientY - press.clientY];
    hasMoved ||= Math.hypot(dx, dy) > 3;
    if (!hasMoved) return;
    moved.x = start.x + dx / (node ? view.scale : 1);
    moved.y = start.y + dy / (node ? view.scale : 1);
    place();
  });
  listen('pointerup', () => hasMoved || select(node));
  listen('lostpointercapture', () => release.abort());
}

function onWheel(event) {
  const { left, top } = $('graph').getBoundingClientRect();
  event.preventDefault();
  zoom(Math.exp(-clamp(event.deltaY, -150, 150) / 400), event.clientX - left, event.clientY - top);
}

function showFirstMatch() {
  const match = graph.nodes.find((node) => node.isMatch);
  if (!match) return;
  view.x = $('graph').clientWidth / 2 - match.x * view.scale;
  view.y = $('graph').clientHeight / 2 - match.y * view.scale;
  select(match);
}

$('summary').textContent = summarize(data, graph);
layOut(graph);
draw();
select(undefined);
fit();
new ResizeObserver(fit).observe($('canvas'));

$('graph').addEventListener('pointerdown', (event) => event.isPrimary && event.button === 0 && onPress(event));
$('graph').addEventListener('wheel', onWheel, { passive: false });
$('zoom-in').addEventListener('click', () => zoom(1.4));
$('zoom-out').addEventListener('click', () => zoom(1 / 1.4));
$('fit').addEventListener('click', fit);
$('search').addEventListener('input', refresh);
$('search').addEventListener('keydown', ({ key }) => key === 'Enter' && showFirstMatch());
$('strength').addEventListener('input', refresh);
$('cluster').addEventListener('change', () => {
  select(undefined);
  fit();
});
