// await openPage(t) → a Playwright page in the Chromium that is on PATH.
import { execFileSync } from 'node:child_process';
import { chromium } from 'playwright-core';
import { defer } from './scope.js';

export async function openPage(t) {
  const browser = await chromium.launch({
    executablePath: execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim(),
    args: [
      '--disable-gpu',
      '--disable-quic',
      '--disable-background-networking',
      '--disable-component-update',
      '--disable-sync',
    ],
  });
  defer(t, () => browser.close());
  return browser.newPage();
}
