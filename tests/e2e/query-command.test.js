// The `query` command. The language itself is tested in tests/unit/query.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { runProxy, tempDir } from './support/index.js';

async function query(input, ...args) {
  const { status, stdout, stderr } = await runProxy(['query', ...args], { input });
  return [status, stdout, stderr.replaceAll('ergo-mcp-proxy: ', '')];
}

test('it prints compact JSON, from a file or from standard input', async (t) => {
  const saved = '\ufeff{\r\n  "a": [ 1.50, 9223372036854775808, NaN ]\r\n}\r\n\r\n';
  const file = join(tempDir(t), 'answer.json');
  writeFileSync(file, saved);
  assert.deepEqual(await query('', 'a', file), [0, '[1.50,9223372036854775808,"NaN"]\n', '']);
  assert.deepEqual(await query(saved, 'sum(a[:2])'), [0, '9223372036854775809.5\n', '']);
  assert.deepEqual(await query(saved, '--', '-a[0]', '-'), [0, '-1.50\n', '']);
});

test('errors and hints go to standard error', async () => {
  const hint = 'No member b at position 5: the value there is an object with "a".\n';
  assert.deepEqual(await query('{"a":1}', '@ | b'), [0, 'null\n', hint]);
  const [status, stdout, stderr] = await query('{"a":1}', 'sum(b)');
  assert.deepEqual([status, stdout], [2, '']);
  assert.match(stderr, /^invalid-type at position 1: /);
  assert.ok(stderr.endsWith(hint));
  assert.match((await query('', 'a..b'))[2], /^syntax at position 3: /);
});

test('input that cannot be read is exit status 1, with the cause', async () => {
  for (const [input, cause] of [
    ['', /is empty/],
    ['{\n"a":}', /is not JSON: line 2/],
    ['{}\n{}', /is not one JSON value/],
    [Buffer.from('\ufeff{}', 'utf16le'), /UTF-16/],
    ['['.repeat(600), /nested deeper than 512/],
  ]) {
    const [status, stdout, stderr] = await query(input, '@');
    assert.deepEqual([status, stdout], [1, '']);
    assert.match(stderr, cause);
  }
});
