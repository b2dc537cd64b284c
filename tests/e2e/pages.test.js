// [page] sections: routes, OpenAPI, what a page is made from, and mistakes in the file.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { HOLD, restClient, runProxy, send, startProxy, stdioUpstream, tempDir } from './support/index.js';

const HTML = '<!DOCTYPE html>\n<html><head><title>é</title></head><body><p>"Chart"</p></body></html>';
const TEMPLATE = '\uFEFF<!doctype html>\r\n<script id="data" type="application/json">{{data}}</script>';
const SCHEMA = { type: 'object', properties: { n: { $ref: '#/$defs/N' } }, $defs: { N: { type: 'integer' } } };
const dataIn = (html) => /<script id="data" type="application\/json">(.*?)<\/script>/s.exec(html)[1];

async function pages(t, tools, more = '') {
  const template = join(tempDir(t), 'rows.html');
  writeFileSync(template, TEMPLATE);
  const upstream = await stdioUpstream(t, {
    tools: { get_chart: JSON.stringify({ content: HTML }), get_rows: '[1]', ...tools },
    definitions: { get_chart: { inputSchema: SCHEMA } },
  });
  const config = `[page chart]\nendpoint = get_chart\nhtml = content\npath = /charts/one
    description = Shows a "chart".
    [page rows]\nendpoint = get_rows\ntemplate = ${template}
    [endpoint get_*]\nttl = 1m\n${more}`;
  const proxy = await startProxy(t, { upstream, config });
  return { upstream, proxy, config, template, rest: restClient(proxy) };
}

test("a page is inline, sandboxed HTML from its endpoint's cache entry", async (t) => {
  const { rest, upstream, proxy } = await pages(t);
  await rest.call('get_chart', { n: 1 });
  const origin = 'http://localhost:3000';
  const { status, headers, text } = await rest.call('chart', { n: 1 }, { headers: { origin } });
  assert.equal(status, 200);
  assert.ok(text.startsWith(HTML) && text.includes('iframe:height'));
  assert.equal(headers['content-type'], 'text/html; charset=utf-8');
  assert.equal(headers['content-disposition'], 'inline');
  assert.equal(headers['content-security-policy'], 'sandbox allow-scripts');
  assert.match(headers['access-control-expose-headers'], /Content-Disposition/);
  assert.match(headers['cache-status'], /; hit/);
  for (const path of ['/chart?n=1', '/charts/one/?n=1', '/ch%61rt?n=1'])
    assert.equal((await send(proxy, { path })).text, text);
  assert.equal(upstream.calls().length, 1);
  await rest.call('chart', { n: 1 }, { query: { _refresh: true } });
  assert.equal(upstream.calls().length, 2);
});

test('OpenAPI lists a page with the arguments of its endpoint', async (t) => {
  const more = '[page get_rows]\nendpoint = get_chart\nhtml = content\n[page lost]\nendpoint = none\nhtml = a';
  const { rest, proxy } = await pages(t, {}, more);
  const { paths, components } = (await rest.get('/openapi.json')).json;
  assert.deepEqual(Object.keys(paths).sort(), ['/chart', '/get_chart', '/get_rows', '/rows']);
  const { operationId, description, requestBody, responses } = paths['/chart'].post;
  assert.deepEqual([operationId, description], ['chart', 'Shows a "chart".']);
  assert.deepEqual(requestBody, paths['/get_chart'].post.requestBody);
  assert.deepEqual(components.schemas['get_chart.N'], { type: 'integer' });
  assert.deepEqual(Object.keys(responses[200].content), ['text/html']);
  // A page takes the place of a tool of the same name, which keeps its other path.
  assert.ok((await rest.call('get_rows')).text.startsWith(HTML));
  assert.deepEqual((await send(proxy, { path: '/tools/get_rows' })).json.data, [1]);
  assert.equal((await rest.call('lost')).status, 404);
});

test('a template gets all the data, whatever the budget, format or selection', async (t) => {
  const hostile = "</script><!--<script>alert('&amp;')</script>{{data}}\u2028$&";
  const rows = Array.from({ length: 5000 }, (_, id) => ({ id, text: hostile }));
  const answer = `{"big":18446744073709551617,"rows":${JSON.stringify(rows)}}`;
  const more = 'max_tokens = 300\nformat = compact\n[endpoint get_rows]\nquery = length(rows)';
  const { rest, upstream } = await pages(t, { get_rows: answer }, more);
  const asks = [{}, { query: { _max_tokens: 200, _format: 'raw' } }, { headers: { accept: 'text/markdown' } }];
  for (const { text } of await Promise.all([...asks, ...asks].map((ask) => rest.call('rows', {}, ask)))) {
    assert.ok(text.startsWith('<!doctype html>'));
    assert.doesNotMatch(dataIn(text), /[<>&']/);
    assert.ok(dataIn(text).includes('18446744073709551617'));
    assert.deepEqual(JSON.parse(dataIn(text)).rows, rows);
  }
  assert.equal((await rest.call('get_rows')).envelope.data, 5000);
  assert.equal(upstream.calls().length, 1);
});

test('a failure is an error envelope, which is not embedded', async (t) => {
  const { rest, upstream } = await pages(t, { get_rows: 'Error: HTTP error: 404', get_chart: '{"svg": 1}' });
  const failures = [
    [await rest.call('rows'), 404, /404/],
    [await rest.call('chart'), 502, /holds no page: the query content .*"svg"/],
    [await rest.call('chart', {}, { query: { _query: 'svg' } }), 400, /no _query/],
  ];
  for (const [{ status, headers, envelope }, code, message] of failures) {
    assert.deepEqual([status, envelope.success, envelope.error.code], [code, false, code]);
    assert.match(envelope.error.message, message);
    assert.equal(headers['content-disposition'], undefined);
  }
  upstream.tools.get_chart = '{"content": "https://example.com/"}';
  assert.match((await rest.call('chart', { n: 2 })).text, /^<!doctype html>https:/);
});

test('a page says when its answer is stale or suspect', async (t) => {
  const more = `[endpoint get_chart]\nttl = 1ms\nstale_if_error = 1h
    [endpoint get_rows]\nno_cache_match = \\[\\]`;
  const { rest, upstream, proxy } = await pages(t, { get_rows: '[]' }, more);
  assert.doesNotMatch((await rest.call('chart')).text, /stale|suspect/);
  await proxy.stored();
  upstream.tools.get_chart = 'Error: HTTP error: 503';
  let reply;
  do reply = await rest.call('chart');
  while (/; hit/.test(reply.headers['cache-status']));
  assert.match(reply.text, /^<!DOCTYPE html><noscript>This page is stale: .*\d\d:\d\d UTC/);
  assert.match((await rest.call('rows')).text, /This page is suspect/);
});

test('a reload changes a template, but not under a call that has begun', async (t) => {
  const { rest, upstream, proxy, config, template } = await pages(t, { get_rows: HOLD });
  const early = rest.call('rows');
  const request = await upstream.held('get_rows');
  writeFileSync(template, '<p>new</p><script>a = {{data}}; b = {{data}}; "iframe:height"</script>');
  await proxy.reload(config);
  request.answer('[7]');
  assert.equal(dataIn((await early).text), '[7]');
  assert.equal((await rest.call('rows')).text, '<p>new</p><script>a = [7]; b = [7]; "iframe:height"</script>');
});

test('a page is no way to a hidden tool, nor to a write by GET', async (t) => {
  const more = '[endpoint get_rows]\nhide = on\n[endpoint get_chart]\nwrites = on';
  const { rest, upstream, proxy } = await pages(t, {}, more);
  assert.match((await runProxy(['check', '-c', proxy.configFile])).stderr, /\[page rows\] .*hide = on/);
  assert.equal((await rest.call('rows')).status, 404);
  assert.equal((await rest.get('chart')).status, 405);
  assert.equal('/rows' in (await rest.get('/openapi.json')).json.paths, false);
  assert.equal(upstream.calls().length, 0);
});

test('mistakes in a page section are named', async (t) => {
  const dir = tempDir(t);
  writeFileSync(join(dir, 'plain.html'), '<p>');
  writeFileSync(join(dir, 'latin.html'), Buffer.from('é{{data}}', 'latin1'));
  writeFileSync(join(dir, 'wide.html'), Buffer.from('\uFEFF{{data}}', 'utf16le'));
  const page = (name, keys = 'html = a') => `[page ${name}]\nendpoint = e\n${keys}\n`;
  for (const [text, message] of [
    ['[page p]\nhtml = a', /:1: \[page p\] has no endpoint/],
    [page('p', ''), /:1: .*needs either/],
    [page('p', 'html = a\ntemplate = plain.html'), /:1: .*not both/],
    [page('p', 'html = a['), /:3: html: .*not a query/],
    [page('p', 'template = none.html'), /:3: template: .*none\.html: No such file/],
    [page('p', 'template = plain.html'), /:3: .*no place for the data/],
    [page('p', 'template = latin.html'), /:3: .*not UTF-8/],
    [page('p', 'template = wide.html'), /:3: .*UTF-16/],
    [page('p', 'template = builtin:pie'), /:3: .*try builtin:network-graph/],
    [page('a/b'), /:1: .*takes one name/],
    [page('status'), /:1: .*own routes/],
    [page('p') + page('p'), /:4: .*repeats the name/],
    [page('p') + page('q', 'html = a\npath = /p'), /:4: .*\/p already leads to p/],
    [`${page('p')}[endpoint e]\npath = /p`, /:1: .*\/p already leads to e/],
  ]) {
    writeFileSync(join(dir, 'proxy.conf'), text);
    const { status, stderr } = await runProxy(['check', '-c', join(dir, 'proxy.conf')]);
    assert.equal(status, 2, text);
    assert.match(stderr, message);
  }
});

test('a large entry makes the same page as a miss, as a hit and after a restart', async (t) => {
  const content = `<p>${'é<&> '.repeat(200_000)}</p>`;
  const answer = JSON.stringify({ content });
  const { rest, proxy, upstream } = await pages(t, { get_chart: answer, get_rows: answer });
  const check = async () => {
    assert.ok((await rest.call('chart')).text.startsWith(content));
    assert.ok(JSON.parse(dataIn((await rest.call('rows')).text)).content === content);
  };
  await check();
  await check();
  await proxy.restart();
  await check();
  assert.equal(upstream.calls().length, 2);
});
