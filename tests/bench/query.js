// The `query` command beside jq, summing one member of each row of a large answer.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempDir } from '../e2e/support/index.js';
import { documentData, FIRST, MB, rowsFor } from './document.js';
import { quantile } from './load.js';
import { pinned, SERVER_CORE } from './machine.js';
import { atMost, ratioRow, under } from './report.js';

function measure(command, expected) {
  const words = ['-f', '%U %S %M', ...pinned(SERVER_CORE), ...command];
  const { status, stdout, stderr } = spawnSync('time', words, { encoding: 'utf8' });
  assert.equal(status, 0, stderr);
  assert.equal(Number(stdout), expected);
  const [user, system, kilobytes] = stderr.split(' ').map(Number);
  return { ms: (user + system) * 1000, megabytes: kilobytes / 1024 };
}

export function query(t, { rounds }) {
  const data = documentData({ key: FIRST, rows: rowsFor(32 * MB) });
  const file = join(tempDir(t), 'answer.json');
  writeFileSync(file, JSON.stringify(data));
  const sum = data.boxes.reduce((total, { value }) => total + value, 0);

  const [ours, theirs] = [[], []];
  for (let round = 0; round < rounds; round++) {
    ours.push(measure([process.env.PROXY, 'query', 'sum(boxes[*].value)', file], sum));
    theirs.push(measure(['jq', '[.boxes[].value] | add', file], sum));
  }
  const jq = spawnSync('jq', ['--version'], { encoding: 'utf8' }).stdout.trim();
  const row = (what, field, unit, goal) => {
    const median = (runs) => quantile(runs.map((run) => run[field]), 0.5);
    const show = (value) => `${Math.round(value)} ${unit}`;
    return ratioRow(`\`query\`, a sum over 32 MB: ${what}`, median(ours), jq, median(theirs), show, goal);
  };
  return [row('CPU time', 'ms', 'ms', atMost(0.2)), row('peak memory', 'megabytes', 'MB', under(1))];
}
