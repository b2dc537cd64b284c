// The end-to-end harness. Run scenarios with `PROXY=BINARY node --test tests/e2e/*.test.js`.
//
//   test('a repeated call is a hit', async (t) => {
//     const upstream = await stdioUpstream(t, { tools: { height: HOLD } });
//     const proxy = await startProxy(t, { upstream, config: '[endpoint height]\nttl = 1m' });
//     const client = modernClient(proxy);
//
//     const first = client.call('height');
//     (await upstream.held('height')).answer('{"height": 7}');
//     assert.equal((await first).outcome, 'miss');
//     assert.equal((await client.call('height')).outcome, 'hit');
//     assert.equal(upstream.calls('height').length, 1);
//   });
//
// Whatever takes `t` is undone when that test ends. Each file below opens with its own manual.
export * from './scope.js';
export * from './inbox.js';
export * from './random.js';
export * from './wire.js';
export * from './process.js';
export * from './proxy.js';
export * from './script.js';
export * from './stdio-upstream.js';
export * from './http-upstream.js';
export * from './rest-upstream.js';
export * from './http.js';
export * from './clients.js';
export * from './tables.js';
// official.js is imported by name, since loading the SDKs takes most of a second.
