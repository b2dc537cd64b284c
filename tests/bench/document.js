// The answers that the benchmark serves: lists of boxes, full of ids and amounts as chain data is.
import { createHash } from 'node:crypto';

export const KB = 1024;
export const MB = 1024 * KB;

// Keys and request ids count up from here, so that all have one width and all replies one size.
export const FIRST = 100_000_000;

const box = (_, i) => ({
  box_id: createHash('sha256').update(String(i)).digest('hex'),
  value: 1_000_000_000 + ((i * 7_919_003) % 9_000_000_000),
  height: 1_000_000 + (i % 500_000),
  spent: i % 3 === 0,
});

const boxes = (rows) => Array.from({ length: rows }, box);

// Only the head depends on the key, so the upstream makes each body once.
const formats = {
  json: {
    head: (key) => `{"key":${key},"boxes":`,
    body: (rows) => `${JSON.stringify(boxes(rows))}}`,
  },
  markdown: {
    head: (key) =>
      `# Boxes\n\n- Key: ${key}\n\n| Box ID | Value | Height | Spent |\n|---|---|---|---|\n`,
    body: (rows) =>
      boxes(rows)
        .map((row) => `| ${Object.values(row).join(' | ')} |\n`)
        .join(''),
  },
};

export const documentParts = (format = 'json') => formats[format];

// What the proxy must make of the JSON document.
export const documentData = ({ key, rows }) => ({ key, boxes: boxes(rows) });

// How many rows make an upstream answer of this size.
export const rowsFor = (bytes, format) =>
  Math.round(bytes / (documentParts(format).body(300).length / 300));
