// What a model gets from each real client, directly and through the proxy.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { nodeUpstream, proxyCommand, repoPath } from '../e2e/support/index.js';
import { CLIENTS } from './clients.js';
import { converse, newUser } from './model.js';

const upstream = nodeUpstream(repoPath('tests/clients/server.js'));
const config = `
[endpoint *]
max_tokens = 3800
[endpoint *_balance]
ttl = 1h
[endpoint *_once]
ttl = 1ms
stale_if_error = 1h
[endpoint *_zero]
ttl = 1h
no_cache_match = "balance": 0
[endpoint *_hang]
timeout = 200ms
`;

const entry = ([command, ...args]) => ({ command, args });
const NUMBERS = ['9223372036854775809', '0.1234567890123456789012', '70.170043000'];
const rowsIn = (text) => [...text.matchAll(/owner-(\d+)-of/g)].map(([, id]) => Number(id));
const cursorIn = (text) => /cursor[^\w-]+([\w-]{20,})/.exec(text);
const CUT_BY_CLIENT = /Output too large|(chars|tokens) truncated|exceeds maximum allowed tokens/;
const AGE = /\d+ ?s(econds?)?\b|age\w*\W+\d+/;

const CHECKS = {
  async 'every digit that survives directly survives'(call) {
    const [direct, proxied] = [await call('digits', {}, 'direct'), await call('digits')];
    for (const text of [direct, proxied]) assert.match(text, /"supply": ?92233720368547/);
    for (const number of NUMBERS) assert.ok(proxied.includes(number) || !direct.includes(number), proxied);
  },

  async 'a cut answer says so before its data, and the client passes it whole'(call) {
    const text = await call('rows');
    assert.doesNotMatch(text, CUT_BY_CLIENT);
    assert.ok(rowsIn(text).length > 50 && rowsIn(text).length < 1000, text);
    assert.ok(cursorIn(text)?.index < text.indexOf('owner-0-of'), text);
  },

  async 'its cursors lead to every row, and answer a query'(call, model) {
    let text = await call('rows');
    assert.ok(cursorIn(text), text);
    const sum = await model.call('proxied', 'proxy_query', { cursor: cursorIn(text)[1], query: 'sum(rows[*].amount)' });
    assert.match(sum, new RegExp(`\\b${(7919 * 999 * 1000) / 2}\\b`));
    const rows = rowsIn(text);
    while (cursorIn(text) && rows.length < 1000) {
      text = await model.call('proxied', 'proxy_read_more', { cursor: cursorIn(text)[1] });
      assert.doesNotMatch(text, CUT_BY_CLIENT);
      assert.ok(rowsIn(text).length > 0, text);
      rows.push(...rowsIn(text));
    }
    assert.deepEqual(rows, [...Array(1000).keys()]);
  },

  async 'a cached answer gives its age, and _refresh asks again'(call) {
    assert.doesNotMatch(await call('balance'), /cached/i);
    const hit = await call('balance');
    for (const sign of [/4711/, /cached/i, AGE]) assert.match(hit.replace(/^Wall time.*/, ''), sign);
    const fresh = await call('balance', { _refresh: true });
    assert.match(fresh, /4711/);
    assert.doesNotMatch(fresh, /cached/i);
  },

  async 'a stale answer says so, with its age'(call) {
    await call('once');
    const text = await call('once');
    for (const sign of [/4712/, /stale|out of date/i, AGE]) assert.match(text.replace(/^Wall time.*/, ''), sign);
  },

  async 'a suspect answer says so'(call) {
    const text = await call('zero');
    for (const sign of [/"balance": ?0/, /may be empty or incomplete/]) assert.match(text, sign);
  },

  async 'a timeout is readable'(call) {
    const text = await call('hang');
    assert.match(text, /did not answer within the timeout/);
    assert.doesNotMatch(text, /-32602/);
  },
};

for (const client of CLIENTS) {
  test(client.name, async (t) => {
    const proxied = entry(proxyCommand(t, { upstream, config, stdio: true, defaults: true }));
    const model = await converse(t, client, newUser(t, client, { direct: entry(upstream.argv), proxied }));
    for (const kind of ['plain', 'typed', 'app']) {
      const call = (tool, args, server = 'proxied') => model.call(server, `${kind}_${tool}`, args);
      for (const [name, check] of Object.entries(CHECKS)) await t.test(`${kind}: ${name}`, () => check(call, model));
    }
  });
}
