// What the store in this folder was written with. A key depends on all of it.
export const CONFIG = `
[cache]
namespace = format-2
[endpoint get_*]
ttl = 36500d
[endpoint get_rows]
max_tokens = 300
[endpoint get_typed]
normalize = auto
[endpoint get_table]
format = compact
[endpoint get_report]
format = markdown
[endpoint get_plain]
normalize = off
[endpoint get_tip]
invalidate_on = chain
[endpoint set_note]
invalidates = get_note
[watch chain]
endpoint = get_height
every = 1h
`;

export const ROWS = Array.from({ length: 100 }, (_, n) => ({ n, name: `row ${n}` }));
export const PLAIN = { content: [{ type: 'text', text: 'as it came' }], isError: false };
export const IMAGE = { type: 'image', mimeType: 'image/png', data: 'iVBORw0KGgo=' };

const text = (value) => ({ type: 'text', text: JSON.stringify(value) });
const outputSchema = { type: 'object', properties: { era: { type: 'string' } } };

export const upstreamOf = (era) => ({
  definitions: { get_typed: { outputSchema }, get_reading: { outputSchema } },
  tools: {
    get_block: ({ args }) => JSON.stringify({ era, ...args }),
    get_note: ({ args }) => JSON.stringify({ era, ...args }),
    get_tip: JSON.stringify({ era }),
    get_rows: JSON.stringify(ROWS),
    get_table: JSON.stringify({ era, rows: ROWS }),
    get_report: JSON.stringify({ era, rows: ROWS }),
    get_chart: { content: [text({ era }), IMAGE] },
    get_typed: { content: [text({ era })], structuredContent: { era } },
    get_plain: PLAIN,
    get_height: '{"height": 7}',
    set_note: '{}',

    // That release stored these in a form in which they are no longer served.
    get_reading: { content: [text({ era })], structuredContent: { era } },
    get_release: `Era: ${era}\nVersion: 1.10`,
    get_quota: JSON.stringify({ status: 429, message: `Too Many Requests, ${era}` }),
  },
});
