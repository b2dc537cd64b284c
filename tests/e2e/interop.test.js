// Official clients, through the proxy, to the sample server and to official servers.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  envelopeOf,
  makeCertificate,
  modernClient,
  outcomeOf,
  SAMPLE,
  startProxy,
} from './support/index.js';
import {
  clientThroughProxy,
  EVERYTHING,
  KINDS,
  officialClient,
  officialServer,
} from './support/official.js';

const ERAS = ['legacy', 'modern'];
const label = ({ era, transport }) => `${era} ${transport}`;
const dataOf = async (call) => envelopeOf(await call).data;

async function assertCached(client, name) {
  const [first, second] = [await client.call(name), await client.call(name)];
  assert.deepEqual([outcomeOf(first), outcomeOf(second)], ['miss', 'hit']);
  assert.equal(envelopeOf(first).success, true);
  assert.deepEqual(second.content, first.content);
  assert.deepEqual(second.structuredContent, envelopeOf(first));
}

async function assertFails(call, code, message) {
  const result = await call;
  assert.equal(result.isError, true);
  assert.equal(envelopeOf(result).error.code, code);
  assert.match(envelopeOf(result).error.message, message);
}

for (const kind of KINDS) {
  test(`${label(kind)} client → the sample server`, async (t) => {
    const client = await clientThroughProxy(t, { upstream: SAMPLE, args: ['--ttl', '1m'] }, kind);
    assert.equal(client.getServerVersion().name, 'sample-explorer');
    assert.equal(client.getInstructions(), 'Explores a made-up blockchain.');
    assert.deepEqual(
      (await client.allTools()).map((tool) => tool.name),
      [
        'chain_height',
        'address_report',
        'token_info',
        'network_status',
        'latest_block',
        'node_wallet',
        'rich_list',
      ],
    );
    await assertCached(client, 'chain_height');

    const {
      content: [token],
    } = await client.call('token_info');
    assert.match(token.text, /"supply":18446744073709551617,"price":9\.901479000\}/);
    const report = await dataOf(client.call('address_report', { address: '9fAlice' }));
    assert.equal(report.address, '9fAlice');
    assert.deepEqual(report.balance, { value: 70.170043, unit: 'ERG' });
    assert.equal((await dataOf(client.call('network_status'))).node_version, '5.0.24');
    assert.equal(envelopeOf(await client.call('latest_block')).meta.format, 'mixed');

    await assertFails(
      client.call('token_info', { token_id: 'none' }),
      404,
      /^Error fetching token/,
    );
    await assertFails(client.call('node_wallet'), 502, /the wallet is locked/);
  });
}

for (const era of ERAS) {
  test(`${era} client → server-everything`, async (t) => {
    const client = await clientThroughProxy(t, { upstream: EVERYTHING }, { era });
    const weather = (await client.allTools()).find(
      (tool) => tool.name === 'get-structured-content',
    );
    assert.equal(weather.outputSchema, undefined);
    assert.deepEqual(await dataOf(client.call(weather.name, { location: 'Chicago' })), {
      temperature: 36,
      conditions: 'Light rain / drizzle',
      humidity: 82,
    });
    assert.deepEqual(await dataOf(client.call('get-sum', { a: 2, b: 3 })), {
      _text: 'The sum of 2 and 3 is 5.',
    });

    const image = await client.call('get-tiny-image');
    assert.deepEqual(
      image.content.map((block) => block.type),
      ['text', 'image'],
    );
    assert.equal(image.structuredContent, undefined);

    const {
      resources: [{ uri }],
    } = await client.listResources();
    assert.equal((await client.readResource({ uri })).contents[0].uri, uri);
    const { completion } = await client.complete({
      ref: { type: 'ref/prompt', name: 'completable-prompt' },
      argument: { name: 'department', value: 'Eng' },
    });
    assert.deepEqual(completion.values, ['Engineering']);
  });
}

test('server-everything samples from the client that called it', async (t) => {
  const sample = () => ({
    role: 'assistant',
    model: 'test',
    content: { type: 'text', text: 'forty-two' },
  });
  const client = await clientThroughProxy(
    t,
    { upstream: EVERYTHING },
    {
      capabilities: { sampling: {} },
      handlers: { 'sampling/createMessage': sample },
    },
  );
  const { content } = await client.call('trigger-sampling-request', { prompt: 'The answer?' });
  assert.match(content[0].text, /forty-two/);
});

async function assertCarriesEverything(client, era) {
  assert.equal(client.getServerVersion().name, `official-${era}`);
  assert.deepEqual(
    (await client.allTools()).map((tool) => tool.name),
    ['add', 'ticket', 'refuse', 'steps'],
  );
  assert.deepEqual(await dataOf(client.call('add', { a: 2, b: 3 })), { sum: 5 });
  await assertCached(client, 'ticket');
  await assertFails(client.call('refuse'), 502, /not today/);

  // The SDKs drop progress that they read together with the result, so watch their transport.
  const progress = [];
  const { onmessage } = client.transport;
  client.transport.onmessage = (message, ...rest) => {
    if (message.method === 'notifications/progress') progress.push(message.params.progress);
    onmessage(message, ...rest);
  };
  assert.deepEqual(await dataOf(client.call('steps', {}, { onprogress() {} })), { steps: 2 });
  assert.deepEqual(progress, [1, 2]);

  assert.equal((await client.readResource({ uri: 'note://greeting' })).contents[0].text, 'Hello');
  const { messages } = await client.getPrompt({ name: 'greet', arguments: { name: 'Ada' } });
  assert.equal(messages[0].content.text, 'Greet Ada');
}

const CACHE_TICKET = '[endpoint ticket]\nttl = 1m\n';

// Every kind of client meets both eras, and every kind of server meets both eras.
for (const serverKind of KINDS) {
  for (const clientKind of KINDS) {
    if (serverKind.transport !== 'http' && clientKind.transport !== 'http') continue;
    test(`${label(clientKind)} client → ${label(serverKind)} server`, async (t) => {
      const upstream = await officialServer(t, serverKind);
      const client = await clientThroughProxy(t, { upstream, config: CACHE_TICKET }, clientKind);
      await assertCarriesEverything(client, serverKind.era);
    });
  }
}

test('an upstream that replies in JSON rather than events', async (t) => {
  const upstream = await officialServer(t, { json: true });
  await assertCached(await clientThroughProxy(t, { upstream, config: CACHE_TICKET }, {}), 'ticket');
});

for (const kind of KINDS.filter(({ transport }) => transport !== 'stdio')) {
  test(`${label(kind)} server over HTTPS`, async (t) => {
    const tls = makeCertificate(t);
    const upstream = await officialServer(t, { ...kind, tls });
    const proxy = await startProxy(t, {
      upstream,
      config: `${CACHE_TICKET}[upstream]\nca_file = ${tls.caFile}\n`,
    });
    await assertCarriesEverything(await officialClient(t, proxy), kind.era);
  });
}

for (const [flaw, names, trusted] of [
  ['is not trusted', undefined, false],
  ['names another host', 'DNS:other.invalid', true],
]) {
  test(`an HTTPS upstream whose certificate ${flaw} is not used`, async (t) => {
    const tls = makeCertificate(t, names);
    const upstream = await officialServer(t, { tls });
    const config = trusted ? `[upstream]\nca_file = ${tls.caFile}\n` : '';
    const proxy = await startProxy(t, { upstream, config, ready: false });
    await proxy.log.next(/certificate/i);
    const { envelope } = await modernClient(proxy).call('ticket');
    assert.equal(envelope.error.code, 503);
  });
}
