// The C library as a user gets it: installed from $BUILD_DIR, and found through pkg-config.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { repoPath, run, tempDir } from './support/index.js';

const EXAMPLE = /```c\n(.*?)```/s.exec(readFileSync(repoPath('docs/envelope.md'), 'utf8'))[1];

// Prints the status, the code and the text of each call on a line of their own.
const CALLS = String.raw`
#include <ergo-mcp-normalize.h>
#include <stdio.h>
#include <string.h>

static void call(const char *text, int http_status, const struct ergo_mcp_options *options)
{
    struct ergo_mcp_envelope e;
    size_t size = text != NULL ? strlen(text) : 0;
    int status = http_status > 0 ? ergo_mcp_normalize(&e, text, size, http_status, options)
                                 : ergo_mcp_normalize_result(&e, text, size, options);
    printf("%d %d %.*s\n", status, e.code, (int)e.size, e.text);
    ergo_mcp_envelope_free(&e);
    ergo_mcp_envelope_free(&e);
}
#define WITH(...) (&(struct ergo_mcp_options){__VA_ARGS__})

int main(void)
{
    char essay[8000] = "";
    while (strlen(essay) < 7000)
        strcat(essay, "and so on ");
    call(NULL, 200, NULL);
    call("busy", 503, NULL);
    call("A: 1", 200, WITH(.flags = ERGO_MCP_WRAP));
    call("Error: x", 200, WITH(.flags = ERGO_MCP_NO_DETECT_ERRORS));
    call("no luck", 200, WITH(.error_match = (const char *[]){"^no ", NULL}));
    call(essay, 200, WITH(.max_tokens = 500));
    call("{\"content\":[{\"type\":\"text\",\"text\":\"7\"},{\"type\":\"image\"}]}", 0, NULL);
    call("[]", 0, NULL);
    call("x", 200, WITH(.error_match = (const char *[]){"a", "(", NULL}));
    call("x", 200, WITH(.model_type = "abacus"));
    call("x", 200, WITH(.flags = 64));
    call(essay, 200, WITH(.max_tokens = 1));
    puts(ergo_mcp_version());
}`;

const PRINTED = [
  /^0 0 {"success":true,"data":null,/,
  /^0 503 {"success":false,"error":{"code":503,"message":"busy"},/,
  /^0 0 {"success":true,"data":{"_text":"A: 1"},/,
  /^0 0 {"success":true,"data":{"error":"x"},/,
  /^0 502 .*"message":"no luck"/,
  /^0 0 .*"is_truncated":true/,
  /^0 0 {"success":true,"data":7,.*"content":\[{"type":"image"}\]/,
  /^2 0 the result is not a JSON object/,
  /^1 0 error_match\[1\]: missing closing parenthesis/,
  /^1 0 .*abacus.*claude/,
  /^1 0 flags: /,
  /^1 0 max_tokens: 1 is too small; this answer needs \d+$/,
  /^\d+\.\d+\.\d+$/,
];

function assertPrinted(text) {
  const lines = text.split('\n');
  assert.equal(lines.length, PRINTED.length);
  lines.forEach((line, i) => assert.match(line, PRINTED[i]));
}

async function output(argv, env) {
  const { status, stdout, stderr } = await run(argv, { env });
  assert.equal(status, 0, `${argv.join(' ')}\n${stderr}`);
  return stdout.trim();
}

test('the installed library', async (t) => {
  const build = process.env.BUILD_DIR;
  assert.ok(build, 'set BUILD_DIR to the CMake build directory');
  const cache = readFileSync(join(build, 'CMakeCache.txt'), 'utf8');
  const setting = (name) => new RegExp(`^${name}:\\w+=(.*)$`, 'm').exec(cache)[1];

  const prefix = tempDir(t);
  await output(['cmake', '--install', build, '--prefix', prefix, '--component', 'library']);
  const libdir = join(prefix, setting('CMAKE_INSTALL_LIBDIR'));
  const library = join(libdir, 'libergo-mcp-normalize.so');
  const env = { PKG_CONFIG_PATH: join(libdir, 'pkgconfig'), LD_LIBRARY_PATH: libdir };

  const [file, program] = [join(prefix, 'program.c'), join(prefix, 'program')];
  async function buildAndRun(source, ...options) {
    writeFileSync(file, source);
    const flags = await output(['pkg-config', '--cflags', '--libs', 'ergo-mcp-normalize'], env);
    const sanitize = setting('SANITIZE') ? [`-fsanitize=${setting('SANITIZE')}`] : [];
    const compiler = [setting('CMAKE_C_COMPILER'), '-std=c99', '-Wall', '-pedantic', '-Werror'];
    await output([...compiler, ...sanitize, ...options, file, '-o', program, ...flags.split(/\s+/)]);
    return output([program], env);
  }

  await t.test('runs the example in its manual', async () => {
    const { data, meta } = JSON.parse(await buildAndRun(EXAMPLE));
    assert.deepEqual(data, { queue_depth: 1204 });
    assert.deepEqual([meta.endpoint, meta.timestamp], ['queue_status', '2030-03-17T17:46:40.000Z']);
  });

  await t.test('obeys each option, and says what is wrong with a bad one', async () => {
    assertPrinted(await buildAndRun(CALLS));
  });

  await t.test("serves a program that was compiled with the first release's header", async () => {
    const headers = ['-I', repoPath('tests/e2e/first-release')];
    assertPrinted(await buildAndRun(CALLS, ...headers));
    assert.match(await buildAndRun(EXAMPLE, ...headers), /"queue_status".*"2030-03-17T17:46:40/);
    assert.match(await output(['readelf', '--dynamic', program]), /normalize\.so\.0\]/);
  });

  await t.test('exports only its own names, and needs neither libuv nor LMDB', async () => {
    const symbols = await output(['nm', '--dynamic', '--defined-only', '--just-symbols', library]);
    const exported = symbols.split('\n').filter((name) => !name.startsWith('_'));
    assert.deepEqual(exported.sort(), [
      'ergo_mcp_envelope_free',
      'ergo_mcp_normalize',
      'ergo_mcp_normalize_result',
      'ergo_mcp_version',
    ]);
    assert.doesNotMatch(await output(['readelf', '--dynamic', library]), /libuv|lmdb/);
  });
});
