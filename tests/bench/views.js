// The CPU time of a repeated view of a stored answer, beside a plain hit with a reply as large.
import assert from 'node:assert/strict';
import { send } from '../e2e/support/index.js';
import { FIRST, KB, MB, rowsFor } from './document.js';
import { race } from './load.js';
import { atMost, ratioRow } from './report.js';
import { hitLeg, startSubject } from './subject.js';

// What the view differs in, the size of the stored answer, and the call's options.
const VIEWS = [
  ['budget', MB, { max_tokens: 1000 }],
  ['model', 5 * KB, { model_type: 'gpt-4o' }],
  ['model', MB, { model_type: 'gpt-4o' }],
  ['format', 20 * KB, { format: 'json' }],
  ['query', MB, { query: 'boxes[:20]' }],
];

export async function views(t, options) {
  const proxy = await startSubject(t);
  const [client, face] = [proxy.client, proxy.faces.modern];
  const rows = [];
  for (const [what, bytes, view] of VIEWS) {
    const params = { name: 'stored', arguments: { key: FIRST + 1, rows: rowsFor(bytes, 'json') } };
    const request = (id) => ({
      path: '/mcp',
      ...client.compose('tools/call', params, { id, options: view }),
    });
    const first = await send(proxy, request(FIRST));
    const { envelope } = face.read(first, FIRST);
    assert.ok(envelope.success, first.text);
    const check = (reply, id) => assert.deepEqual(face.read(reply, id), { envelope, hit: true });

    const plain = await hitLeg(proxy, face, first.text.length);
    const rates = await race({ view: { server: proxy, request, check }, plain }, options);
    const work = `a repeated view with another ${what}, ${Math.round(first.text.length / KB)} KB`;
    const micros = (seconds) => `${(seconds * 1e6).toFixed(1)} µs of CPU`;
    rows.push(ratioRow(work, 1 / rates.view, 'a plain hit', 1 / rates.plain, micros, atMost(1.5)));
  }
  return rows;
}
