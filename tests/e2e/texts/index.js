// Texts of five kinds, written here or made from a seed. The estimate was not fitted to them.
import { readFileSync } from 'node:fs';
import { seeded } from '../support/random.js';

const lines = (name) =>
  readFileSync(new URL(name, import.meta.url), 'utf8')
    .trim()
    .split(/\r?\n/);
const ENGLISH = lines('english.txt');
const CJK = lines('cjk.txt');
const WORDS = ENGLISH.join(' ').match(/\b[a-z]{4,}\b/g);
const HEX = '0123456789abcdef';
const BASE58 = '123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz';

const below = seeded(1);
const pick = (items) => items[below(items.length)];
const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const id = (digits, length) => times(length, () => pick(digits)).join('');
const words = (count) => times(count, () => pick(WORDS)).join(' ');

const box = (index) => ({
  boxId: id(HEX, 64),
  address: `9${id(BASE58, 50)}`,
  value: below(2e9) * 1000,
  index,
  assets: times(below(3), () => ({ tokenId: id(HEX, 64), amount: below(5000) })),
});

const FIELDS = {
  id: () => below(100000),
  title: () => words(3),
  owner: () => ({ login: pick(WORDS), verified: below(2) === 0 }),
  unit_price: () => below(100000) / 100,
  labels: () => times(below(4), () => pick(WORDS)),
  dueDate: () => new Date(1.7e12 + below(2e9) * 20).toISOString(),
  link: () => `https://example.org/${pick(WORDS)}/${below(999)}`,
  parent: () => null,
};

function records(count) {
  const fields = Object.entries(FIELDS).filter(() => below(4) > 0);
  return times(count, () => Object.fromEntries(fields.map(([name, make]) => [name, make()])));
}

const section = (text) =>
  [
    `## ${words(2)}\n\n${text}`,
    times(3, () => `- **${words(1)}**: ${words(3)} (\`${pick(WORDS)}_${below(9)}\`)`).join('\n'),
    `| Name | Count |\n|---|---:|\n${times(3, () => `| ${words(2)} | ${below(9999)} |`).join('\n')}`,
    `See [${words(2)}](docs/${pick(WORDS)}.md).\n\n\`\`\`sh\nrun --${pick(WORDS)} 3\n\`\`\``,
  ].join('\n\n');

// Each is JSON, so that an envelope holds it as it is.
export const TEXTS = {
  'JSON with ids': times(8, (i) => ({ outputs: times(2 + 3 * i, box) })),
  'plain JSON': times(8, (i) => records(5 + 3 * i)),
  English: ENGLISH.map((text) => ({ text })),
  Markdown: ENGLISH.map((text) => ({ text: section(text) })),
  CJK: CJK.map((text) => ({ text })),
};
