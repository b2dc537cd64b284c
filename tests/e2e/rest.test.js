// The REST face: calls, their arguments and options, and conditional requests.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  HOLD,
  modernClient,
  restClient,
  send,
  startProxy,
  stdioUpstream,
} from './support/index.js';

const CONFIG = `
[endpoint height echo rows picture missing slow secret]
ttl = 1h
[endpoint height]
path = /chain/height
path = /other
[endpoint secret]
hide = on
path = /chain/secret
`;

const ECHO_SCHEMA = {
  type: 'object',
  properties: {
    id: { type: 'string' },
    amount: { type: 'integer' },
    price: { type: 'number' },
    flag: { type: 'boolean' },
    limit: { anyOf: [{ type: 'integer' }, { type: 'null' }] },
    note: { type: ['string', 'null'] },
    depth: { $ref: '#/$defs/Depth' },
    level: { enum: [1, 2] },
    ids: { type: 'array', items: { type: 'string' } },
    heights: { anyOf: [{ type: 'array', items: { $ref: '#/$defs/Depth' } }, { type: 'null' }] },
    filter: { type: 'object' },
    loop: { $ref: '#/properties/loop' },
    _own: { type: 'integer' },
  },
  $defs: { Depth: { allOf: [{ type: 'integer' }] } },
};

const IMAGE = { type: 'image', data: 'aGk=', mimeType: 'image/png' };
const ROWS = Array.from({ length: 300 }, (_, rank) => ({ rank }));

// Its answer is the text of its arguments, so that tests see each digit as the upstream did.
const echo = ({ raw }) =>
  JSON.stringify({ sent: /"arguments":(\{.*\})\}\}$/.exec(raw)?.[1] ?? '{}' });

test('the REST face', async (t) => {
  let height = 0;
  const upstream = await stdioUpstream(t, {
    tools: {
      echo,
      height: () => `{"height": ${++height}}`,
      rows: JSON.stringify(ROWS),
      picture: { content: [{ type: 'text', text: '{"a": 1}' }, IMAGE] },
      missing: 'Error fetching token: HTTP error: 404',
      slow: HOLD,
      pay: '{"paid": true}',
      secret: '{}',
      status: '{"tool": "status"}',
      other: '{"tool": "other"}',
      'a b/ü': '{"tool": "odd"}',
    },
    definitions: { echo: { inputSchema: ECHO_SCHEMA } },
  });
  const proxy = await startProxy(t, { upstream, config: CONFIG });
  const rest = restClient(proxy);
  const sent = async (pending) => {
    const reply = await pending;
    assert.equal(reply.status, 200, reply.text);
    return reply.envelope.data.sent;
  };
  const refused = async (pending, status, message) => {
    const reply = await pending;
    assert.equal(reply.status, status, reply.text);
    assert.equal(reply.envelope.success, false);
    assert.equal(reply.envelope.error.code, status);
    assert.match(reply.envelope.error.message, message);
    return reply;
  };

  await t.test(
    'every route and every way to say "no arguments" finds the entry that MCP made',
    async () => {
      const { result } = await modernClient(proxy).call('height');
      for (const pending of [
        rest.call('height'),
        rest.call('height', {}),
        rest.call('height', '\ufeff { }\r\n'),
        rest.call('/tools/height'),
        rest.get('/chain/height'),
        rest.get('/chain/height/'),
        rest.get('/%68eight'),
      ]) {
        const reply = await pending;
        assert.equal(reply.text, result.content[0].text);
        assert.equal(reply.headers['content-type'], 'application/json');
        assert.match(reply.headers['cache-status'], /; hit/);
        assert.match(reply.headers.age, /^\d+$/);
      }
      assert.equal(upstream.calls('height').length, 1);
    },
  );

  await t.test('a body is JSON whatever its Content-Type, and keeps its digits', async () => {
    const body = '{"amount":18446744073709551617,"price":1.10}';
    const headers = { 'content-type': 'application/x-www-form-urlencoded' };
    assert.equal(await sent(rest.call('echo', body, { headers })), body);
    const again = await rest.get('/echo?price=1.10&amount=18446744073709551617');
    assert.match(again.headers['cache-status'], /; hit/);
  });

  await t.test('query values take their types from the schema', async () => {
    for (const [query, expected] of Object.entries({
      'id=007': '{"id":"007"}',
      'id=true': '{"id":"true"}',
      'id=a+b%2B%22%C3%BC%zz': '{"id":"a b+\\"ü%zz"}',
      id: '{"id":""}',
      'amount=-36893488147419103233': '{"amount":-36893488147419103233}',
      'price=9.901479000': '{"price":9.901479000}',
      'flag=True': '{"flag":true}',
      'limit=5': '{"limit":5}',
      'limit=null': '{"limit":null}',
      'note=null': '{"note":"null"}',
      'depth=3&&level=2': '{"depth":3,"level":2}',
      'ids=01': '{"ids":["01"]}',
      'ids=1&id=x&ids=2': '{"ids":["1","2"],"id":"x"}',
      'heights=1&heights=2': '{"heights":[1,2]}',
      'heights=[3,4]': '{"heights":[3,4]}',
      'filter={"a":1}': '{"filter":{"a":1}}',
      'loop=1&undeclared=2': '{"loop":"1","undeclared":"2"}',
      '_own=1&_refresh=true&_format=json': '{"_own":1}',
    }))
      assert.equal(await sent(rest.get(`/echo?${query}`)), expected);
    assert.equal(
      await sent(rest.get('echo', { limit: 6 }, { body: { id: 'b' } })),
      '{"id":"b","limit":6}',
    );
  });

  await t.test('bad arguments are refused by name, and never reach the upstream', async () => {
    const before = upstream.calls().length;
    const nested = (depth) => `{"a":${'['.repeat(depth - 1)}${']'.repeat(depth - 1)}}`;
    for (const [query, message] of Object.entries({
      'amount=007': /"amount" must be an integer, not "007"/,
      'amount=1.5': /"amount" must be an integer/,
      'amount=1,"id":"x"': /"amount" must be an integer/,
      'limit=x': /an integer or null/,
      'heights=1&heights=x': /"heights" must be an integer/,
      'id=1&id=2': /"id" is given twice/,
      'id=%ff': /not UTF-8/,
      '_max_token=5': /is no option/,
      '_max_tokens=many': /max_tokens/,
      '_format=xml': /format/,
      ['ids=1&'.repeat(1001)]: /more than 1000 parameters/,
    }))
      await refused(rest.get(`/echo?${query}`), 400, message);
    await refused(rest.call('echo', '{"a":'), 400, /not valid JSON/);
    await refused(rest.call('echo', '[1]'), 400, /must be a JSON object/);
    await refused(rest.call('echo', Buffer.from('\ufeff{}', 'utf16le')), 400, /UTF-16/);
    await refused(rest.call('echo', '{"id":"1","id":"2"}'), 400, /id/);
    await refused(rest.call('echo', { id: '1' }, { query: { id: '2' } }), 400, /id/);
    await refused(rest.call('echo', nested(129)), 400, /nested more than 128/);
    await refused(rest.call('echo', nested(100_000)), 400, /nested more than 128/);
    assert.equal(upstream.calls().length, before);
    assert.equal(await sent(rest.call('echo', nested(128))), nested(128));
  });

  await t.test('only a cached endpoint takes GET', async () => {
    assert.equal((await refused(rest.get('pay'), 405, /POST/)).headers.allow, 'POST');
    assert.equal((await rest.get('pay', null, { method: 'HEAD' })).status, 405);
    assert.equal(
      (await refused(rest.call('height', {}, { method: 'PUT' }), 405, /GET/)).headers.allow,
      'GET, HEAD, POST',
    );
    assert.equal(upstream.calls('pay').length, 0);
    assert.deepEqual((await rest.call('pay')).envelope.data, { paid: true });
  });

  await t.test('a hidden tool is as unknown as one that does not exist', async () => {
    for (const path of ['/nothing', '/secret', '/tools/secret', '/chain/secret', '/height%00']) {
      await refused(rest.call(path), 404, /^Unknown tool/);
      await refused(rest.get(path), 404, /^Unknown tool/);
    }
    await refused(rest.get('/'), 404, /openapi\.json/);
    assert.equal(upstream.calls('secret').length + upstream.calls('nothing').length, 0);
  });

  await t.test('a tool whose path is taken stays under /tools', async () => {
    await refused(rest.call('status'), 405, /\/tools\/NAME/);
    assert.equal((await rest.call('/tools/status')).envelope.data.tool, 'status');
    assert.equal((await rest.call('other')).envelope.meta.endpoint, 'height');
    assert.equal((await rest.call('/tools/other')).envelope.data.tool, 'other');
    assert.equal((await rest.call('a b/ü')).envelope.data.tool, 'odd');
  });

  await t.test(
    'the status is the code of the failure, and other blocks are in meta.content',
    async () => {
      assert.equal(
        (await refused(rest.call('missing'), 404, /Error fetching token/)).headers.etag,
        undefined,
      );
      await modernClient(proxy).call('picture');
      assert.deepEqual((await rest.get('picture')).envelope.meta.content, [IMAGE]);
      assert.equal(upstream.calls('picture').length, 1);
    },
  );

  await t.test('an ETag holds until the answer or its view changes', async () => {
    const miss = await rest.get('height', null, { headers: { 'cache-control': 'no-cache' } });
    const { etag } = miss.headers;
    const ask = (tags, query) => rest.get('height', query, { headers: { 'if-none-match': tags } });
    for (const tags of [etag, `W/${etag}`, `"x", ${etag}`, '*']) {
      const reply = await ask(tags);
      assert.deepEqual([reply.status, reply.text, reply.headers.etag], [304, '', etag]);
    }
    const head = await rest.get('height', null, { method: 'HEAD' });
    assert.deepEqual([head.text, head.headers.etag], ['', etag]);
    assert.equal(Number(head.headers['content-length']), miss.text.length);

    assert.equal((await ask('"x"')).text, miss.text);
    assert.equal((await ask(etag, { _format: 'markdown' })).status, 200);
    assert.equal((await ask(etag, { _model_type: 'gpt-4o' })).status, 200);
    assert.equal(
      (await ask(etag, { _refresh: 'true' })).envelope.data.height,
      miss.envelope.data.height + 1,
    );
    assert.equal((await ask(etag)).status, 200);
  });

  await t.test('Accept chooses Markdown, unless the query says otherwise', async () => {
    const headers = { accept: 'text/markdown' };
    const reply = await rest.get('rows', null, { headers });
    assert.equal(reply.headers['content-type'], 'text/markdown; charset=utf-8');
    assert.match(reply.headers.vary, /Accept/);
    const reluctant = { headers: { accept: 'application/json, text/markdown;q=0.1' } };
    assert.deepEqual((await rest.get('rows', null, reluctant)).envelope.data, ROWS);
    assert.equal(reply.text, (await rest.get('rows', { _format: 'markdown' })).text);
    assert.deepEqual(
      (await rest.get('rows', { _format: 'json' }, { headers })).envelope.data,
      ROWS,
    );
  });

  await t.test('proxy_read_more gives the rest of a cut answer', async () => {
    const rows = [];
    let { envelope } = await rest.get('rows', { _max_tokens: 600 });
    assert.equal(envelope.meta.is_truncated, true);
    for (;;) {
      rows.push(...envelope.data);
      const cursor = envelope.meta.omitted?.[0].cursor;
      if (!cursor) break;
      ({ envelope } = await rest.get('proxy_read_more', { cursor }));
    }
    assert.deepEqual(rows, ROWS);
  });

  await t.test('an answer is stored even if its caller has hung up', async () => {
    const first = rest.call('slow');
    const request = await upstream.held('slow');
    first.abort();
    await proxy.settle();
    request.answer('{"done": true}');
    assert.deepEqual((await rest.get('slow')).envelope.data, { done: true });
    assert.equal(upstream.calls('slow').length, 1);
  });

  await t.test('a reload moves the paths', async () => {
    await proxy.reload('[server]\nmax_request = 1K\n[endpoint pay]\npath = /chain/height\n');
    assert.equal((await rest.call('/chain/height')).envelope.meta.endpoint, 'pay');
    const large = await send(proxy, { path: '/pay', body: { text: 'x'.repeat(2000) } });
    assert.deepEqual([large.status, large.json.error.code], [413, 413]);
  });
});
