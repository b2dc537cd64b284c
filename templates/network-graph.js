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
const partOf = (n, total) => (n < total ? `${n} of ` : '');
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

// A sample ends a long cluster with "...and 12 more".
const leftOut = (address) => Number(/^\.\.\.and (\d+) more$/.exec(address)?.[1] ?? 0);
const largest = (...counts) => Math.max(...counts.filter(Number.isFinite));

function readGraph(data) {
  const byAddress = new Map();
  const nodeOf = (address) => {
    if (typeof address !== 'string' || leftOut(address) > 0) return undefined;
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
    const entries = listOf(addresses).filter((entry) => typeof entry === 'string');
    const total = entries.reduce((sum, entry) => sum + (leftOut(entry) || 1), 0);
    const cluster = { name, index, total, members: entries.map(nodeOf).filter(Boolean) };
    for (const node of cluster.members) node.cluster = cluster;
    return cluster;
  });
  // A sample may leave the seed out of its own cluster, or leave out the whole cluster.
  if (seed && !seed.cluster && ['string', 'number'].includes(typeof data.seed_cluster_id)) {
    const name = String(data.seed_cluster_id);
    seed.cluster = clusters.find((cluster) => cluster.name === name);
    if (!seed.cluster) clusters.push((seed.cluster = { name, index: clusters.length, members: [] }));
    seed.cluster.members.push(seed);
  }
  listOf(data.addresses ?? data.addresses_sample).forEach(nodeOf);

  const nodes = [...byAddress.values()].slice(0, NODES_MAX);
  const kept = new Set(nodes);
  const drawn = edges
    .filter(({ source, target }) => kept.has(source) && kept.has(target))
    .sort((a, b) => b.strength - a.strength)
    .slice(0, EDGES_MAX);
  for (const edge of drawn) for (const end of new Set([edge.source, edge.target])) end.edges.push(edge);
  for (const cluster of clusters) cluster.members = cluster.members.filter((node) => kept.has(node));
  const totals = {
    nodes: largest(byAddress.size, data.address_count, data.total_addresses),
    clusters: largest(clusters.length, data.performance?.cluster_count, data.total_clusters),
    edges: largest(edges.length, data.relationship_count),
  };
  const hasAllClusters =
    clusters.length === totals.clusters && clusters.every(({ members, total }) => members.length >= total);
  const isSample =
    byAddress.size < totals.nodes || edges.length < totals.edges || (!hasAllClusters && nodes.length === byAddress.size);
  return { seed, nodes, edges: drawn, clusters, totals, hasAllClusters, isSample };
}

// A part must not pass for the whole.
function summarize({ nodes, edges, clusters, totals, isSample }) {
  if (nodes.length === 0) return 'This answer holds no addresses.';
  const parts = [
    partOf(nodes.length, totals.nodes) + count(totals.nodes, 'address', 'addresses'),
    partOf(clusters.length, totals.clusters) + count(totals.clusters, 'cluster'),
    partOf(edges.length, totals.edges) + count(totals.edges, 'relationship'),
  ].join(', ');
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
  const groups = clusters.map(({ members }) => members);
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
const sizeOf = ({ members, total }) =>
  total === undefined ? `${members.length} or more` : partOf(members.length, total) + largest(members.length, total);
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
    node.element.addEventListener('focus', () => node.element.matches(':focus-visible') && bringIntoView(node));
    $('graph').append(node.element);
  }
  for (const cluster of graph.clusters)
    $('cluster').append(new Option(`${short(cluster.name)} (${sizeOf(cluster)})`, cluster.index));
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

function pan(dx, dy) {
  view.x += dx;
  view.y += dy;
  place();
}

function centre(node) {
  const [x, y] = onScreen(node);
  pan($('graph').clientWidth / 2 - x, $('graph').clientHeight / 2 - y);
}

function bringIntoView(node) {
  const [x, y] = onScreen(node);
  if (x < 0 || y < 0 || x > $('graph').clientWidth || y > $('graph').clientHeight) centre(node);
}

// Search, filters and details

// All that the page shows of an address can be searched for. People type an ellipsis as three dots.
const searchable = (text) => text.toLowerCase().replaceAll('...', '…');
const textsOf = ({ address, cluster }) => [address, cluster?.name ?? ''].flatMap((text) => [text, short(text)]);

function refresh() {
  const term = searchable($('search').value.trim());
  const cluster = graph.clusters[$('cluster').value];
  const least = $('strength').valueAsNumber > 0 ? strengths[$('strength').valueAsNumber] : -Infinity;
  const near = new Set([selected, ...(selected?.edges ?? []).map((edge) => otherEnd(edge, selected))]);
  for (const node of graph.nodes) {
    node.isShown = !cluster || node.cluster === cluster;
    node.isMatch = node.isShown && term !== '' && textsOf(node).some((text) => searchable(text).includes(term));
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
  const known = (n) => (graph.edges.length < graph.totals.edges ? `at least ${n}` : n);
  const facts = {
    Cluster: node.cluster?.name ?? (graph.hasAllClusters ? 'none' : 'not in this sample'),
    Relationships: known(node.edges.length),
    Strength: known(node.edges.reduce((sum, edge) => sum + edge.strength, 0)),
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
    'Drag to move an address or the whole graph, and scroll or pinch to zoom. The arrow keys, + and − do the same.',
    'Each cluster has a colour. Thicker lines are stronger, and dashed ones are inferred.',
  ].map((text) => setAttributes(html('p', text), { class: 'hint' }));
  selected = node;
  $('details').replaceChildren(...(node ? detailsOf(node) : hints));
  refresh();
}

// A press that does not move selects. One that moves drags its node, or else the whole graph. Two
// fingers pinch.
const pointers = new Map(); // where each that is down was last, by its id
let press; // of the first: { node, hasMoved }

function positionOf({ clientX, clientY }) {
  const { left, top } = $('graph').getBoundingClientRect();
  return { x: clientX - left, y: clientY - top };
}

const nodeAt = (target) => graph.nodes.find(({ element }) => element.contains(target));
const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);

function onPress(event) {
  if (event.button !== 0 || pointers.size === 2) return;
  press = pointers.size === 0 ? { node: nodeAt(event.target), hasMoved: false } : { hasMoved: true };
  pointers.set(event.pointerId, positionOf(event));
  $('graph').setPointerCapture(event.pointerId);
}

function onMove(event) {
  const [from, to] = [pointers.get(event.pointerId), positionOf(event)];
  if (!from || (!press.hasMoved && distance(from, to) <= 3)) return;
  press.hasMoved = true;
  pointers.set(event.pointerId, to);
  const [dx, dy] = [to.x - from.x, to.y - from.y];
  const other = [...pointers.values()].find((position) => position !== to);
  if (other) {
    pan(dx / 2, dy / 2);
    zoom((distance(to, other) || 1) / (distance(from, other) || 1), (to.x + other.x) / 2, (to.y + other.y) / 2);
  } else if (press.node) {
    press.node.x += dx / view.scale;
    press.node.y += dy / view.scale;
    place();
  } else {
    pan(dx, dy);
  }
}

function onRelease({ pointerId }) {
  if (pointers.delete(pointerId) && !press.hasMoved) select(press.node);
}

// A pinch on a touchpad arrives as the wheel with Ctrl, in much smaller steps.
function onWheel(event) {
  const { x, y } = positionOf(event);
  event.preventDefault();
  zoom(Math.exp(-clamp(event.deltaY * (event.ctrlKey ? 4 : 1), -150, 150) / 400), x, y);
}

const [PAN_STEP, ZOOM_STEP] = [40, 1.4];
const KEYS = {
  ArrowLeft: () => pan(PAN_STEP, 0),
  ArrowRight: () => pan(-PAN_STEP, 0),
  ArrowUp: () => pan(0, PAN_STEP),
  ArrowDown: () => pan(0, -PAN_STEP),
  '+': () => zoom(ZOOM_STEP),
  '=': () => zoom(ZOOM_STEP),
  '-': () => zoom(1 / ZOOM_STEP),
  0: fit,
  Escape: () => select(undefined),
};

function onKey(event) {
  const node = nodeAt(event.target);
  const action = node && ['Enter', ' '].includes(event.key) ? () => select(node) : KEYS[event.key];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
}

function showFirstMatch() {
  const match = graph.nodes.find((node) => node.isMatch);
  if (!match) return;
  centre(match);
  select(match);
}

$('summary').textContent = summarize(graph);
layOut(graph);
draw();
select(undefined);
fit();
new ResizeObserver(fit).observe($('canvas'));

$('graph').addEventListener('pointerdown', onPress);
$('graph').addEventListener('pointermove', onMove);
$('graph').addEventListener('pointerup', onRelease);
$('graph').addEventListener('pointercancel', ({ pointerId }) => pointers.delete(pointerId));
$('canvas').addEventListener('keydown', onKey);
$('graph').addEventListener('wheel', onWheel, { passive: false });
$('zoom-in').addEventListener('click', () => zoom(ZOOM_STEP));
$('zoom-out').addEventListener('click', () => zoom(1 / ZOOM_STEP));
$('fit').addEventListener('click', fit);
$('search').addEventListener('input', refresh);
$('search').addEventListener('keydown', ({ key }) => key === 'Enter' && showFirstMatch());
$('strength').addEventListener('input', refresh);
$('cluster').addEventListener('change', () => {
  select(undefined);
  fit();
});
