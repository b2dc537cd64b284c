// The command line, and the `normalize` command.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { test } from 'node:test';
import { run, runProxy, tempDir } from './support/index.js';

const normalize = (input, ...args) => runProxy(['normalize', 'tool', '-', ...args], { input });

async function envelope(input, ...args) {
  const { status, stdout, stderr } = await normalize(input, ...args);
  assert.equal(status, 0, stderr);
  return JSON.parse(stdout);
}

function fileWith(t, text) {
  const path = join(tempDir(t), 'file');
  writeFileSync(path, text);
  return path;
}

const LONG = JSON.stringify({
  total: 2000,
  items: Array.from({ length: 2000 }, (_, i) => `item ${i}`),
});

test('--help and --version print to standard output', async () => {
  for (const args of [['--help'], ['-h'], ['normalize', '--help']]) {
    const { status, stdout, stderr } = await runProxy(args);
    assert.deepEqual([status, stderr], [0, '']);
    assert.match(stdout, /^Usage: ergo-mcp-proxy /);
  }
  assert.match((await runProxy(['--version'])).stdout, /^ergo-mcp-proxy \d+\.\d+\.\d+\n$/);
});

test('bad usage is exit status 2, with the cause', async () => {
  const cases = [
    ['', /upstream/],
    ['--lisen=s3cret', /unknown option --lisen \(did you mean "listen"\?\)/],
    ['-x', /unknown option -x/],
    ['--ttl', /--ttl needs a value/],
    ['--stdio=yes', /--stdio takes no value/],
    ['chekc', /did you mean "check"/],
    ['python -m server', /goes after "--"/],
    ['--ttl 1m --', /command is missing/],
    ['--ttl soon -- true', /--ttl: "soon" is not a duration/],
    ['--listen 8800 -- true', /--listen: "8800" is not an address/],
    ['--url s3cret', /--url: the value is not an HTTP\(S\) address/],
    ['--ttl 1m --no-cache -- true', /--ttl and --no-cache cannot go together/],
    ['--stdio --listen 127.0.0.1:0 -- true', /--listen and --stdio cannot go together/],
    ['--url http://127.0.0.1:1 -- true', /one upstream/],
    ['--protocol sse -- true', /--protocol goes with --url/],
    ['--json -- true', /--json is not an option for serving/],
    ['check --ttl 1m', /--ttl is not an option for check/],
    ['check proxy.conf', /check takes only -c FILE/],
    ['cache', /stats, list or purge/],
    ['cache purge a b', /at most one glob/],
    ['normalize tool', /normalize takes ENDPOINT FILE \[STATUS\]/],
    ['normalize tool - 20', /STATUS: "20" is not an HTTP status/],
    ['normalize tool - --max-tokens -5', /--max-tokens: "-5" is not a whole number/],
    ['normalize tool - --format yaml', /--format: "yaml" is not json, compact or markdown/],
    ['normalize tool - --model-type hal', /claude.*gemini/],
  ];
  for (const [line, cause] of cases) {
    const { status, stdout, stderr } = await runProxy(line.split(' ').filter(Boolean));
    assert.deepEqual([line, status, stdout], [line, 2, '']);
    assert.match(stderr, cause);
    assert.doesNotMatch(stderr, /s3cret/);
  }
});

test('normalize prints one compact envelope, and needs no HOME', async (t) => {
  const file = fileWith(t, '{ "n": 18446744073709551617 }');
  const { status, stdout } = await runProxy(['normalize', 'height', file], {
    env: { HOME: undefined },
  });
  assert.equal(status, 0);
  assert.match(stdout, /^\{"success":true,"data":\{"n":18446744073709551617\},"meta":\{.*\}\}\n$/);
  const { meta } = JSON.parse(stdout);
  assert.equal(meta.endpoint, 'height');
  assert.ok(Math.abs(Date.parse(meta.timestamp) - Date.now()) < 60_000, meta.timestamp);
});

test('normalize indents on a terminal', async (t) => {
  const env = { PROXY: resolve(process.env.PROXY), FILE: fileWith(t, '{"n":1}') };
  const { stdout } = await run(['script', '-qec', '"$PROXY" normalize tool "$FILE"', '/dev/null'], {
    env,
  });
  assert.match(stdout, /^\{\r\n {2}"success": true,\r\n/);
});

test('an error envelope is a result too', async () => {
  const { success, error } = await envelope('gone', '404');
  assert.deepEqual([success, error.code, error.message], [false, 404, 'gone']);
});

test("normalize applies the endpoint's rule", async (t) => {
  const under = (keys) => [
    '-c',
    fileWith(t, `[endpoint to*]\n${keys}\n[endpoint other]\nnormalize = off`),
  ];
  assert.deepEqual((await envelope('Height: 7', ...under(''))).data, { height: 7 });
  assert.deepEqual((await envelope('Height: 7', ...under('normalize = wrap'))).data, {
    _text: 'Height: 7',
  });
  assert.equal((await normalize('Height: 7', ...under('normalize = off'))).stdout, 'Height: 7');
  assert.equal((await envelope('Error: the node is down', ...under(''))).success, false);
  assert.equal(
    (await envelope('Error: the node is down', ...under('detect_errors = off'))).success,
    true,
  );
  assert.equal((await envelope('Height: 0', ...under('error_match = : 0$'))).success, false);

  const budget = under('max_tokens = 400');
  const { meta } = await envelope(LONG, ...budget);
  assert.ok(meta.is_truncated && meta.token_estimate <= 400, JSON.stringify(meta));
  assert.equal(meta.omitted[0].cursor, undefined, 'nothing is stored, so there is no cursor');
  assert.equal((await envelope(LONG, ...budget, '--max-tokens', '0')).data.items.length, 2000);
});

test('normalize takes a model, a format and a budget', async () => {
  const tokens = async (model) => (await envelope(LONG, '--model-type', model)).meta.token_estimate;
  assert.notEqual(await tokens('mistral'), await tokens('gpt-4o-2024-08-06'));
  assert.match((await normalize('[{"a":1},{"a":2}]', '--format', 'markdown')).stdout, /^\| a \|/m);

  const { status, stdout, stderr } = await normalize(LONG, '--max-tokens', '5');
  assert.deepEqual([status, stdout], [2, '']);
  assert.match(stderr, /the minimum is \d+/);
});

test('what normalize cannot read or write is exit status 1', async (t) => {
  const small = fileWith(t, '[upstream]\nmax_response = 1K');
  assert.equal((await normalize('x'.repeat(1024), '-c', small)).status, 0);
  const outcomes = [
    [await normalize('x'.repeat(1025), '-c', small), /standard input is larger than max_response/],
    [await runProxy(['normalize', 'tool', join(tempDir(t), 'nowhere')]), /nowhere: No such file/],
    [
      await run(['sh', '-c', '"$0" normalize tool - >/dev/full', resolve(process.env.PROXY)], {
        input: LONG,
      }),
      /cannot write to standard output: No space left/,
    ],
  ];
  for (const [{ status, stdout, stderr }, cause] of outcomes) {
    assert.deepEqual([status, stdout], [1, '']);
    assert.match(stderr, cause);
  }
});
