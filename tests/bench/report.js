// Results as a Markdown table and as a chart.

export const count = (value) => Math.round(value).toLocaleString('en-US');

const target =
  (words, holds) =>
  (limit, unit = '×') => ({
    unit,
    text: `${words} ${limit}${unit}`,
    holds: (value) => holds(value, limit),
  });
export const atLeast = target('at least', (value, limit) => value >= limit);
export const atMost = target('at most', (value, limit) => value <= limit);
export const under = target('under', (value, limit) => value < limit);

const verdict = (goal, value) =>
  goal ? [goal.text, goal.holds(value) ? 'met' : '**missed**'] : ['', ''];

export function ratioRow(work, ours, name, other, show, goal) {
  const ratio = ours / other;
  return {
    work,
    cells: [show(ours), `${name}: ${show(other)}`, `${ratio.toFixed(2)}×`, ...verdict(goal, ratio)],
  };
}

export const valueRow = (work, value, goal) => ({
  work,
  cells: [value.toFixed(1) + goal.unit, '', '', ...verdict(goal, value)],
});

const HEADINGS = ['Work', 'Proxy', 'Beside', 'Ratio', 'Target', 'Result'];
const ALIGNMENTS = ['---', '--:', '--:', '--:', '---', '---'];

// Columns in which no row has anything are left out.
export function table(rows) {
  const lines = rows.map(({ work, cells }) => [work, ...cells]);
  const isUsed = (_, column) => lines.some((cells) => cells[column] !== '');
  return [HEADINGS, ALIGNMENTS, ...lines].map((cells) => `| ${cells.filter(isUsed).join(' | ')} |`).join('\n');
}

const [WIDTH, LABEL_WIDTH, BAR_WIDTH, LINE] = [720, 100, 480, 20];

const STYLE = `text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.heading { font-weight: 600 } .ground { fill: #fff } .other { fill: #afb8c1 } .proxy { fill: #0969da }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .ground { fill: #0d1117 } .other { fill: #484f58 } .proxy { fill: #4493f8 }
}`;

// One group of bars for each kind of work. Rates differ a hundredfold between sizes, so a bar's
// length is its rate relative to nginx's, on one scale for all groups.
export function chart(rows) {
  const groups = {};
  for (const { work, bars } of rows.filter((row) => row.bars))
    groups[work] = { ...groups[work], ...bars };
  const longest = Math.max(
    ...Object.values(groups).map((bars) => Math.max(...Object.values(bars)) / bars.nginx),
  );

  let y = LINE * 1.5;
  const label = (x, words, kind = '') => `<text x="${x}" y="${y}" class="${kind}">${words}</text>`;
  const shapes = [
    label(16, 'Hits for each second of server CPU time, relative to nginx. Longer is better.'),
  ];
  for (const [work, bars] of Object.entries(groups)) {
    y += LINE * 1.5;
    shapes.push(label(16, work, 'heading'));
    for (const [name, rate] of Object.entries(bars)) {
      y += LINE;
      const ratio = rate / bars.nginx;
      const width = Math.round((ratio / longest) * BAR_WIDTH);
      const kind = name === 'proxy' ? 'proxy' : 'other';
      shapes.push(
        label(16, name),
        `<rect x="${LABEL_WIDTH}" y="${y - 12}" width="${width}" height="15" rx="2" class="${kind}"/>`,
        label(LABEL_WIDTH + width + 8, `${ratio.toFixed(2)}× (${count(rate)})`),
      );
    }
  }
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${y + LINE}" role="img">
<title>Cache hits for each second of server CPU time</title>
<style>${STYLE}</style>
<rect width="100%" height="100%" class="ground"/>
${shapes.join('\n')}
</svg>
`;
}
