// What the store in this folder was written with. A key depends on all of it.
export const CENTURY = '36500d';

export const CONFIG = `
[cache]
namespace = format-1
[endpoint get_*]
ttl = ${CENTURY}
[endpoint get_rows]
max_tokens = 300
[endpoint get_plain]
normalize = off
[endpoint get_tip]
invalidate_on = chain
[endpoint set_note]
invalidates = get_note
[watch chain]
endpoint = height
every = 1h
`;

export const ROWS = Array.from({ length: 100 }, (_, n) => ({ n, name: `row ${n}` }));
export const PLAIN = { content: [{ type: 'text', text: 'as it came' }], isError: false };

export const toolsOf = (era) => ({
  get_block: ({ args }) => JSON.stringify({ era, ...args }),
  get_note: ({ args }) => JSON.stringify({ era, ...args }),
  get_tip: JSON.stringify({ era }),
  get_rows: JSON.stringify(ROWS),
  get_plain: PLAIN,
  set_note: '{}',
  height: '{"height": 7}',
});
