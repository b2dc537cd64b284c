// final_if: a watch spares the answers that can no longer change.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { modernClient, runProxy, startProxy, stdioUpstream, tempDir } from './support/index.js';

const config = (depth) => `[watch tip]
endpoint = get_height
query = height
every = 20ms
[endpoint get_tx]
ttl = 1d
invalidate_on = tip
final_if = $tip - inclusionHeight >= \`${depth}\`
`;

test('deep answers outlive a block, and recent ones do not', async (t) => {
  let height = 100;
  const upstream = await stdioUpstream(t, {
    tools: {
      get_height: () => JSON.stringify({ height }),
      get_tx: ({ args }) => JSON.stringify({ id: 'a', inclusionHeight: args.at }),
      set_label: '{"done": true}',
    },
  });
  const proxy = await startProxy(t, {
    upstream,
    config: `[server]\nlog_level = debug\n${config(30)}`,
  });
  await proxy.log.next('watch tip saw a change');
  const client = modernClient(proxy);
  const read = async () => {
    const outcomes = [];
    for (const at of [70, 71, undefined]) outcomes.push((await client.call('get_tx', { at })).outcome);
    await proxy.stored();
    return outcomes.join(' ');
  };
  const mine = async () => {
    height++;
    await proxy.log.next('watch tip saw a change');
  };
  assert.deepEqual([await read(), await read()], ['miss miss miss', 'hit hit hit']);
  await mine();
  assert.equal(await read(), 'hit miss miss');
  await mine();
  assert.equal(await read(), 'hit hit miss');
  const { key } = JSON.parse((await proxy.cache('list', 'get_tx', '--json')).stdout).at(-1);
  assert.equal(JSON.parse((await proxy.cache('show', key, '--json')).stdout).state, 'fresh');

  await proxy.restart();
  assert.equal(await read(), 'hit hit hit');
  await client.call('set_label');
  assert.equal(await read(), 'miss miss miss');
  await proxy.reload(config(1000));
  assert.equal(await read(), 'miss miss hit');
});

test('a mistake in final_if is named with its line', async (t) => {
  const file = join(tempDir(t), 'proxy.conf');
  for (const [condition, message] of [
    ['$top > `1`', /:8: final_if: .*\$top.*\[watch NAME\]/],
    ['$tip >', /:8: final_if: is not a query/],
    ['"$tip > `1`"', /:8: final_if: .*in quotes/],
  ]) {
    writeFileSync(file, config(1).replace(/final_if = .*/, () => `final_if = ${condition}`));
    const { status, stderr } = await runProxy(['-c', file, '--', 'true']);
    assert.equal(status, 2);
    assert.match(stderr, message);
  }
});
