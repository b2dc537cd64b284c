// seeded(seed) gives below(bound): whole numbers from 0 that are the same in every run.
export const seeded = (seed) => (bound) => (seed = (seed * 48271) % 2147483647) % bound;
