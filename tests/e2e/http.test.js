// HTTP itself: framing, pipelining, and what is refused.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { HOLD, rawSocket, restClient, startProxy, stdioUpstream } from './support/index.js';

const TOOLS = { echo: ({ args }) => JSON.stringify(args), slow: HOLD };

const head = (path, ...fields) =>
  [`POST ${path} HTTP/1.1`, 'Host: localhost', ...fields, '', ''].join('\r\n');
const post = (path, body, ...fields) =>
  head(path, `Content-Length: ${Buffer.byteLength(body)}`, ...fields) + body;

test('HTTP/1.1', async (t) => {
  const upstream = await stdioUpstream(t, { tools: TOOLS });
  const proxy = await startProxy(t, { upstream });

  await t.test('pipelined requests are answered in order, though the first is slow', async () => {
    const socket = await rawSocket(t, proxy);
    await socket.write(post('/slow', '{}') + post('/echo', '{"n":1}') + post('/echo', '{"n":2}'));
    (await upstream.held('slow')).answer('{"n":0}');
    for (const n of [0, 1, 2]) assert.deepEqual((await socket.replies.next()).json.data, { n });
  });

  await t.test(
    'a chunked body with extensions and trailers may come a byte at a time',
    async () => {
      const socket = await rawSocket(t, proxy);
      const chunks = '4;x=y\r\n{"é\r\n4\r\n":1}\r\n0\r\nOrigin: http://elsewhere.example\r\n\r\n';
      const text = head('/echo', 'Transfer-Encoding: chunked') + chunks;
      for (const byte of Buffer.from(text)) await socket.write(Buffer.of(byte));
      assert.deepEqual((await socket.replies.next()).json.data, { é: 1 });
    },
  );

  await t.test('Expect: 100-continue is answered before the body', async () => {
    const socket = await rawSocket(t, proxy);
    await socket.write(head('/echo', 'Content-Length: 2', 'Expect: 100-continue'));
    assert.equal((await socket.replies.next()).status, 100);
    await socket.write('{}');
    assert.equal((await socket.replies.next()).status, 200);
  });

  await t.test('an offer of h2c is ignored, and the connection goes on', async () => {
    const socket = await rawSocket(t, proxy);
    const offer = [
      'Connection: Upgrade, HTTP2-Settings',
      'Upgrade: h2c',
      'HTTP2-Settings: AAMAAABk',
    ];
    await socket.write(post('/echo', '{"n":1}', ...offer) + post('/echo', '{"n":2}'));
    for (const n of [1, 2]) assert.deepEqual((await socket.replies.next()).json.data, { n });
  });

  await t.test('a client that has stopped sending is still answered', async () => {
    const socket = await rawSocket(t, proxy);
    await socket.write(post('/slow', '{}'));
    socket.end();
    (await upstream.held('slow')).answer('{"late":true}');
    assert.match(await socket.closed(), /"late":true/);
  });

  await t.test('a large last reply is sent whole before the connection closes', async () => {
    const socket = await rawSocket(t, proxy);
    const text = 'x'.repeat(7 << 20);
    await socket.write(post('/echo', JSON.stringify({ text }), 'Connection: close'));
    assert.ok((await socket.replies.next()).json.data.text === text);
    await socket.closed();
  });

  await t.test('HTTP/1.0 closes after its reply', async () => {
    const socket = await rawSocket(t, proxy);
    await socket.write('GET /healthz HTTP/1.0\r\n\r\n');
    assert.match(await socket.closed(), /^HTTP\/1\.1 200 .*Connection: close/s);
  });

  const CHUNKED = head('/echo', 'Transfer-Encoding: chunked');
  for (const [flaw, status, text] of [
    ['no HTTP at all', 400, '\x16\x03\x01 hello\r\n\r\n'],
    ['a folded header', 400, post('/echo', '{}', 'X: a', ' b')],
    ['an empty header name', 400, post('/echo', '{}', ': a')],
    ['a space before the colon', 400, post('/echo', '{}', 'X : a')],
    ['a bare LF after the request line', 400, post('/echo', '{}').replace('\r\n', '\n')],
    ['a bare LF after the headers', 400, post('/echo', '{}').replace('\r\n\r\n', '\r\n\n')],
    ['two lengths', 400, post('/echo', '{}', 'Content-Length: 3')],
    ['a length beside chunked', 400, post('/echo', '{}', 'Transfer-Encoding: chunked')],
    ['an empty Transfer-Encoding', 400, post('/echo', '{}', 'Transfer-Encoding:')],
    ['another Transfer-Encoding', 400, head('/echo', 'Transfer-Encoding: gzip, chunked')],
    ['no Host', 400, 'GET /status HTTP/1.1\r\n\r\n'],
    ['two Hosts', 400, post('/echo', '{}', 'Host: localhost')],
    ['a bad chunk size', 400, `${CHUNKED}xyz\r\n`],
    ['an unknown Expect', 417, post('/echo', '{}', 'Expect: miracles')],
    ['an endless header', 431, `GET / HTTP/1.1\r\nX: ${'a'.repeat(400_000)}`],
    ['an endless chunk extension', 431, `${CHUNKED}1;${'a'.repeat(400_000)}`],
    ['endless trailers', 431, `${CHUNKED}0\r\n${'X: y\r\n'.repeat(60_000)}`],
  ]) {
    await t.test(`${flaw} gets ${status} and ends the connection`, async () => {
      const calls = upstream.calls().length;
      const socket = await rawSocket(t, proxy);
      socket.write(text);
      const reply = await socket.replies.next();
      assert.deepEqual([reply.status, reply.json.error.code], [status, status]);
      await socket.closed();
      assert.equal((await restClient(proxy).call('echo')).status, 200);
      assert.equal(upstream.calls().length, calls + 1);
    });
  }
});
