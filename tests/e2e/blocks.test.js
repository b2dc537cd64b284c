// Content blocks: their order, their annotations, and what they cost of a budget.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { blocksOf, modernClient, restClient, startProxy, stdioUpstream } from './support/index.js';

const text = (words, more) => ({ type: 'text', text: words, ...more });
const IMAGE = { type: 'image', data: 'AA==', mimeType: 'image/png', annotations: { priority: 1 } };
const resource = (words) => ({ type: 'resource', resource: { uri: 'file:///a', text: words } });

async function serve(t, tools, config = '') {
  const upstream = await stdioUpstream(t, { tools });
  return startProxy(t, { upstream, config: `[endpoint *]\nttl = 1m\n${config}` });
}

test('the order of blocks, and the annotations of text, survive', async (t) => {
  const annotations = { audience: ['user'], priority: 0.2 };
  const proxy = await serve(t, {
    mixed: { content: [text('Before'), IMAGE, text('After', { annotations }), IMAGE] },
    alike: { content: [text('1', { annotations }), text('2', { annotations })] },
    plain: { content: [text('Look'), IMAGE] },
  });
  const client = modernClient(proxy);
  const layout = [{ type: 'text' }, { type: 'image' }, { type: 'text', annotations }, { type: 'image' }];
  for (const options of [{}, {}, { model_type: 'gpt-4' }, { format: 'compact' }]) {
    const { envelope, result } = await client.call('mixed', {}, { options });
    assert.deepEqual(
      [envelope.meta?.layout, blocksOf(result).slice(1)],
      options.format === 'compact'
        ? [undefined, [text('Before'), IMAGE, text('After', { annotations }), IMAGE]]
        : [layout, [IMAGE, IMAGE]],
    );
    assert.equal(result.content[0].annotations, undefined);
    const alike = await client.call('alike', {}, { options });
    assert.deepEqual(alike.result.content[0].annotations, annotations);
  }
  assert.deepEqual((await restClient(proxy).call('mixed', {})).envelope.meta.layout, layout);
  assert.equal((await client.call('plain')).envelope.meta.layout, undefined);
});

for (const mode of ['on', 'auto']) {
  test(`an embedded text resource counts against the budget (${mode})`, async (t) => {
    const long = 'A line of the log.\n'.repeat(16_000);
    const tools = {
      read_file: ({ args }) => ({ content: [text('Here'), IMAGE, resource(long.slice(0, args.n))] }),
    };
    const client = modernClient(await serve(t, tools, `max_tokens = 1000\nnormalize = ${mode}`));
    const read = (n, options) => client.call('read_file', { n }, { options });

    for (const outcome of ['miss', 'hit']) {
      const reply = await read(long.length);
      assert.equal(reply.outcome, outcome);
      assert.ok(reply.text.length < 5000);
      assert.deepEqual(blocksOf(reply.result).slice(1), [IMAGE]);
      const { content, omitted_meta: cuts } = reply.envelope.meta;
      assert.equal(cuts[0].path, '/content/0/resource/text');
      const options = { max_tokens: 0 };
      const rest = await client.call('proxy_read_more', { cursor: cuts[0].cursor }, { options });
      assert.equal(content[0].resource.text + rest.envelope.data, long);
    }
    const whole = await read(long.length, { max_tokens: 0 });
    assert.deepEqual(blocksOf(whole.result).slice(1), [IMAGE, resource(long)]);

    const short = await read(2000);
    assert.deepEqual(short.result.content.slice(1), [IMAGE, resource(long.slice(0, 2000))]);
    assert.equal((await read(2000, { max_tokens: 400 })).envelope.meta.is_truncated, true);
  });
}
