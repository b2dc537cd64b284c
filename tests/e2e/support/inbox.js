// An Inbox records what has happened, so that a scenario can wait for it without a race.
//
//   inbox.items              everything so far, in order
//   await inbox.next(match)  the oldest matching item that no earlier next() took, whether it has
//                            come yet or not. `match` is a predicate, a RegExp or a substring.
//   await inbox.closed       the reason why nothing more will come
//   await eventually(probe)  poll until probe() is truthy: only for changes that raise no event
//   await within(promise, what)
//
// A wait fails when its inbox closes, or after $TEST_PATIENCE_MS (20 s), and shows what did come.
import { setTimeout as delay } from 'node:timers/promises';
import { inspect } from 'node:util';

const PATIENCE_MS = Number(process.env.TEST_PATIENCE_MS ?? 20_000);

// `what` is a description, or a function that makes one at the moment of failure.
export function within(promise, what) {
  const origin = new Error('the wait began here');
  let timer;
  const deadline = new Promise((_, reject) => {
    timer = setTimeout(() => {
      const message = `timed out waiting for ${typeof what === 'function' ? what() : what}`;
      reject(new Error(message, { cause: origin }));
    }, PATIENCE_MS);
  });
  return Promise.race([promise, deadline]).finally(() => clearTimeout(timer));
}

export async function eventually(probe) {
  for (const end = Date.now() + PATIENCE_MS; Date.now() < end; await delay(10)) {
    const value = await probe();
    if (value) return value;
  }
  throw new Error(`timed out waiting for ${probe}`);
}

function predicate(match) {
  if (match instanceof RegExp) return (item) => match.test(item);
  return typeof match === 'string' ? (item) => item.includes(match) : match;
}

export class Inbox {
  items = [];
  #untaken = new Set();
  #waiters = new Set();
  #close;
  closed = new Promise((resolve) => (this.#close = resolve));

  constructor(name) {
    this.name = name;
  }

  push(item) {
    const index = this.items.push(item) - 1;
    for (const waiter of this.#waiters) {
      if (!waiter.matches(item)) continue;
      this.#waiters.delete(waiter);
      waiter.resolve(item);
      return;
    }
    this.#untaken.add(index);
  }

  close(reason) {
    this.#close(reason);
  }

  next(match = () => true, label = match) {
    return within(this.expect(match, label), () => this.#describe(label));
  }

  // next() without its deadline.
  expect(match, label = match) {
    const matches = predicate(match);
    for (const index of this.#untaken) {
      if (!matches(this.items[index])) continue;
      this.#untaken.delete(index);
      return Promise.resolve(this.items[index]);
    }
    return new Promise((resolve, reject) => {
      const waiter = { matches, resolve };
      this.#waiters.add(waiter);
      this.closed.then((reason) => {
        if (this.#waiters.delete(waiter))
          reject(new Error(`${reason} before ${this.#describe(label)}`));
      });
    });
  }

  #describe(label) {
    return `${label} in ${this.name}, which ends:\n${this.tail()}`;
  }

  tail(count = 30) {
    const show = (item) => (typeof item === 'string' ? item : (item.raw ?? inspect(item)));
    return this.items
      .slice(-count)
      .map((item) => `  ${show(item).slice(0, 400)}`)
      .join('\n');
  }
}
