// The soak's tools. An answer follows from its arguments alone, or from the writes before it, so
// every reply can be checked against its request.
import { setTimeout as delay } from 'node:timers/promises';
import { HOLD, seeded } from '../e2e/support/index.js';

export const below = seeded(9);
export const pick = (items) => items[below(items.length)];

const SIZES = [10, 10, 10, 300, 300, 3000, 3000, 20_000, 200_000];
const sizeOf = ({ n }) => SIZES[n % SIZES.length];

export const textOf = (args) => `word${args.n} `.repeat(sizeOf(args) / 8).trim();

export const rowsOf = (args) =>
  Array.from({ length: 2 + sizeOf(args) / 50 }, (_, i) => ({ i, n: args.n, value: i * args.n }));

// The answer is made first and sent after a pause, so that a write can overtake a read.
const unreliable = (answerTo) => async (request) => {
  const { name, args, params } = request;
  if (params._meta?.progressToken !== undefined) request.progress(args.n);
  const answer = answerTo(request);
  await delay(pick([0, 0, 5, 40]));
  const fate = below(100);
  if (fate === 0) return HOLD;
  return fate === 1 ? `Error: ${name} ${args.n} failed` : answer;
};

const text = unreliable(({ name, args }) =>
  args.n % 2
    ? JSON.stringify({ name, text: textOf(args) })
    : `Name: ${name}\nText: ${textOf(args)}`,
);

// How many times each deposit ran, by its argument. The balance is the number of deposits.
export const deposits = new Map();

function deposit({ args }) {
  deposits.set(args.n, (deposits.get(args.n) ?? 0) + 1);
  return String(deposits.size);
}

export const TEXT_TOOLS = { cached: text, watched: text, cut: text, plain: text, write: text };

export const TOOLS = {
  ...TEXT_TOOLS,
  rows: unreliable(({ args }) => JSON.stringify(rowsOf(args))),
  balance: unreliable(() => String(deposits.size)),
  deposit: unreliable(deposit),
};
