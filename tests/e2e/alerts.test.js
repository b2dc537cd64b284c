// The Prometheus rules that are shipped, evaluated by promtool over the proxy's real samples.
import { execFileSync } from 'node:child_process';
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { joinFleet } from './support/fleet.js';
import { eventually, repoPath, send, stdioUpstream, tempDir } from './support/index.js';
import { startRedis } from './support/redis.js';

const RULES = repoPath('packaging/prometheus/alerts.yml');
const [RISES, ON, OFF] = ['0+1x20', '1x20', '0x20'];

// For each alert, the series that differ from those of a proxy that is well.
const TROUBLES = {
  Down: { up: OFF },
  UpstreamDown: { upstream_up: OFF },
  SignInNeeded: { upstream_needs_sign_in: ON },
  ChildFrozen: { upstream_frozen: ON },
  UpstreamUnhealthy: { upstream_healthy: OFF },
  UpstreamRestarted: { upstream_restarts_total: RISES },
  ToolFailing: {
    'endpoint_failing{endpoint="height"}': ON,
    'upstream_calls_total{endpoint="height"}': RISES,
  },
  WatchFailing: { 'watch_up{watch="tip"}': OFF },
  ReloadRefused: { config_last_reload_successful: OFF },
  RestartNeeded: { config_needs_restart: ON },
  UnknownTools: { unknown_tool_calls_total: RISES },
  CacheUnusable: { cache_up: OFF },
  CacheWritesFailing: { cache_write_failures_total: RISES },
  Alone: { shared_up: OFF },
  SharedStoreFull: { shared_full: ON },
};

function scenario(samples, changes, alert) {
  const series = new Map(samples.map(([name, value]) => [name, `${value}x20`]));
  for (const [short, values] of Object.entries(changes)) {
    const name = short === 'up' ? 'up{job="ergo-mcp-proxy"}' : `ergo_mcp_proxy_${short}`;
    assert.ok(series.has(name), `${name} is not in /metrics`);
    series.set(name, values);
  }
  return {
    interval: '1m',
    input_series: [...series].map(([name, values]) => ({ series: name, values })),
    promql_expr_test: [
      {
        expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
        eval_time: '10m',
        exp_samples: alert ? [{ labels: `{alertname="ErgoMcpProxy${alert}"}`, value: 1 }] : [],
      },
    ],
  };
}

test('each alert fires for its own trouble alone, and none for a proxy that is well', async (t) => {
  execFileSync('promtool', ['check', 'rules', RULES]);
  assert.deepEqual(readFileSync(RULES, 'utf8').match(/(?<=alert: ErgoMcpProxy)\w+/g), Object.keys(TROUBLES));

  const proxy = await joinFleet(t, (await startRedis(t)).url, {
    upstream: await stdioUpstream(t, { tools: { height: '7' } }),
    config: '[watch tip]\nendpoint = height\nevery = 1m\n',
  });
  const scrape = async () => (await send(proxy, { path: '/metrics' })).text;
  await eventually(async () => (await scrape()).includes('watch_up{'));
  const samples = (await scrape()).match(/^\w.*/gm).map((line) => line.split(' '));
  samples.push(['up{job="ergo-mcp-proxy"}', 1]);

  const tests = [
    scenario(samples, {}),
    scenario(samples, { 'endpoint_failing{endpoint="height"}': ON }), // but nobody calls it
    ...Object.entries(TROUBLES).map(([alert, changes]) => scenario(samples, changes, alert)),
  ];
  const file = join(tempDir(t), 'tests.yml');
  writeFileSync(file, JSON.stringify({ rule_files: [RULES], tests }));
  execFileSync('promtool', ['test', 'rules', file]);
});
