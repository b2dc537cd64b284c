// Token counts and budgets of `normalize`, against the real tokenizers.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { Tiktoken } from 'js-tiktoken/lite';
import cl100k from 'js-tiktoken/ranks/cl100k_base';
import o200k from 'js-tiktoken/ranks/o200k_base';
import { runProxy } from './support/proxy.js';
import { ranksFile } from './support/ranks.js';
import { tempDir } from './support/scope.js';
import { TEXTS } from './texts/index.js';

const ENCODINGS = [
  { model: 'gpt-4', key: 'cl100k_file', ranks: cl100k },
  { model: 'gpt-4o-2024-08-06', key: 'o200k_file', ranks: o200k },
];

async function normalize(data, ...flags) {
  const input = JSON.stringify(data);
  const { status, stdout, stderr } = await runProxy(['normalize', 'tool', '-', ...flags], {
    input,
  });
  assert.equal(status, 0, stderr);
  return stdout;
}

function configWith(t, key, ranks) {
  const dir = tempDir(t);
  writeFileSync(join(dir, 'ranks.tiktoken'), ranks);
  writeFileSync(join(dir, 'proxy.conf'), `[tokens]\n${key} = ${join(dir, 'ranks.tiktoken')}\n`);
  return ['-c', join(dir, 'proxy.conf')];
}

for (const { model, key, ranks } of ENCODINGS) {
  const tokenizer = new Tiktoken(ranks);
  const count = (text) => tokenizer.encode(text, [], []).length;
  const stated = (envelope) => JSON.parse(envelope).meta.token_estimate;
  const exactly = (t) => [...configWith(t, key, ranksFile(ranks)), '--model-type', model];

  test(`${model}: nine estimates in ten are within 10%, and none is 20% low`, async (t) => {
    const errors = [];
    for (const [kind, texts] of Object.entries(TEXTS)) {
      const sent = await Promise.all(texts.map((text) => normalize(text, '--model-type', model)));
      const percents = sent.map((text) => 100 * (stated(text) / count(text.trimEnd()) - 1));
      t.diagnostic(`${kind}: ${percents.map(Math.round).join(' ')} %`);
      errors.push(...percents);
    }
    assert.ok(errors.filter((error) => Math.abs(error) <= 10).length >= 0.9 * errors.length);
    assert.ok(Math.min(...errors) >= -20);
  });

  test(`${model}: with ${key} the count is exact`, async (t) => {
    const odd = "I'LL don't <|endoftext|> ÀÉîõ é ٣٤٥٦ 👩‍👩‍👧 a  \u00a0\u3000b /path/ HTTPServer ǅx";
    const sent = await normalize({ ...TEXTS, odd }, ...exactly(t));
    assert.equal(stated(sent), count(sent.trimEnd()));
  });

  test(`${model}: a megabyte of one character is counted exactly`, async (t) => {
    const [short, long] = [256, 1 << 19];
    const sent = await normalize(['a'.repeat(long), ' '.repeat(long)], ...exactly(t));
    // js-tiktoken is quadratic in a run, so it counts short ones, and the rest is arithmetic.
    const shortened = sent.trimEnd().replace(/a{999,}| {999,}/g, (run) => run.slice(0, short));
    const rest = ((long - short) / short) * (count('a'.repeat(short)) + count(' '.repeat(short)));
    assert.equal(stated(sent), count(shortened) + rest);
  });

  test(`${model}: a budget holds for the real tokenizer, in either format`, async (t) => {
    const flags = [...exactly(t), '--max-tokens', '900', '--format'];
    const json = (await normalize(TEXTS, ...flags, 'json')).trimEnd();
    const markdown = await normalize(TEXTS, ...flags, 'markdown');
    assert.deepEqual(Object.keys(JSON.parse(json).data), Object.keys(TEXTS));
    assert.equal(stated(json), count(json));
    assert.ok(markdown.endsWith(`, ${count(markdown)} tokens\n`), markdown);
    for (const tokens of [count(json), count(markdown)]) assert.ok(tokens > 700 && tokens <= 900);
  });
}

test('a ranks file of the other encoding is refused', async (t) => {
  const flags = configWith(t, 'o200k_file', ranksFile(cl100k));
  const { status, stderr } = await runProxy(['normalize', 'tool', '-', ...flags], { input: '1' });
  assert.equal(status, 2);
  assert.match(stderr, /ranks of cl100k_base, not o200k_base/);
});

test('a budget that is too small names a minimum that works', async () => {
  const input = JSON.stringify(TEXTS);
  const refusal = await runProxy(['normalize', 'tool', '-', '--max-tokens', '5'], { input });
  const [, minimum] = /minimum is (\d+)/.exec(refusal.stderr);
  const { meta } = JSON.parse(await normalize(TEXTS, '--max-tokens', minimum));
  assert.ok(meta.is_truncated && meta.token_estimate <= Number(minimum));
});
