// Pages in Chromium, embedded as Open WebUI does it: fetched from another origin, and shown as the
// srcdoc of a sandboxed frame that takes its height from a message. SCREENSHOT=FILE keeps a picture.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { openPage } from './support/browser.js';
import { eventually, listen, send, startProxy, stdioUpstream } from './support/index.js';

const HOSTILE = '</script><img src=x onerror="window.pwned=1"><!--<script>';
const address = (n) => `9f${String(n).repeat(4)}ErgoAddress${String(n).repeat(5)}`;
const [SEED, ...OTHERS] = [0, 1, 2, 3, 4, 5].map(address);
const CLUSTERS = {
  seed_address: SEED,
  clusters: { 0: [SEED, ...OTHERS.slice(0, 3), '...and 2 more'], [HOSTILE]: [HOSTILE, '__proto__'] },
  addresses_sample: [SEED, ...OTHERS],
  address_count: 10,
  relationships_sample: [
    ...OTHERS.map((target, i) => ({ source: SEED, target, strength: i + 1 })),
    { source: HOSTILE, target: '__proto__', strength: HOSTILE, inferred: true },
    { source: HOSTILE, target: SEED, strength: 9 },
    null,
  ],
  relationship_count: 16,
};
const CONFIG = `[page graph]\nendpoint = get_clusters\ntemplate = builtin:network-graph
  [page own]\nendpoint = get_html\nhtml = _text
  [endpoint get_html]\nnormalize = wrap
  [endpoint get_*]\nttl = 1m\nno_cache_match = "relationship_count":0`;

async function embedInChat(url) {
  const reply = await fetch(url, { method: 'POST' });
  if (!reply.headers.get('content-disposition')?.includes('inline')) throw new Error('not embedded');
  const frame = document.createElement('iframe');
  Object.assign(frame, { sandbox: 'allow-scripts', srcdoc: await reply.text(), width: '100%' });
  frame.style.border = 0;
  await new Promise((resolve) => {
    addEventListener('message', ({ source, data }) => {
      if (source !== frame.contentWindow || data.type !== 'iframe:height') return;
      frame.style.height = `${data.height}px`;
      resolve();
    });
    document.body.replaceChildren(frame);
  });
}

test('pages in a browser', async (t) => {
  const upstream = await stdioUpstream(t, { tools: { get_clusters: JSON.stringify(CLUSTERS), get_html: '' } });
  const proxy = await startProxy(t, { upstream, config: CONFIG });
  const chat = await listen(t, (_, response) => response.writeHead(200, { 'content-type': 'text/html' }).end());
  const page = await openPage(t);
  await page.goto(chat.origin);
  const [errors, requests] = [[], []];
  page.on('pageerror', (error) => errors.push(error));
  page.on('request', (request) => requests.push(request.url()));

  const frame = page.frameLocator('iframe');
  const embed = (name) => page.evaluate(embedInChat, `${proxy.url}/${name}?_refresh=1`);
  const inFrame = (code) => frame.locator('html').evaluate(code);
  const fitsItsFrame = () =>
    page.frames()[1].waitForFunction(() => {
      const { scrollHeight, scrollWidth } = document.documentElement;
      return scrollHeight <= innerHeight && scrollWidth <= innerWidth;
    });
  const node = (text) => frame.locator('.node', { hasText: text }).locator('circle');
  const centre = async (text) => {
    const { x, y, width, height } = await node(text).boundingBox();
    return [x + width / 2, y + height / 2];
  };
  const apart = async () => {
    const [a, b] = [await centre(SEED), await centre(OTHERS[0])];
    return Math.hypot(a[0] - b[0], a[1] - b[1]);
  };
  const drag = async ([x, y], dx) => {
    await page.mouse.move(x, y);
    await page.mouse.down();
    await page.mouse.move(x + dx, y, { steps: 2 });
    await page.mouse.up();
  };

  await t.test('the graph shows hostile text as text, and says that it is a sample', async () => {
    await page.setViewportSize({ width: 880, height: 700 });
    await embed('graph');
    await fitsItsFrame();
    assert.match(await frame.locator('#summary').innerText(), /^8 of 10 addresses, 2 clusters, 7 of 16 .*sample/);
    assert.equal(await frame.getByRole('alert').count(), 0);
    await node('onerror').click();
    assert.equal(await frame.locator('#details code').innerText(), HOSTILE);
    assert.match(await frame.locator('#details').innerText(), /strength 9.*strength 1, inferred/s);
    if (process.env.SCREENSHOT) await page.screenshot({ path: process.env.SCREENSHOT });
    assert.deepEqual(await inFrame(() => [window.pwned, document.images.length]), [undefined, 0]);
    assert.deepEqual(requests, [`${proxy.url}/graph?_refresh=1`]);
  });

  await t.test('it zooms, pans and drags', async () => {
    const fitted = await apart();
    await frame.getByLabel('Zoom out').click();
    const small = await apart();
    assert.ok(small < fitted * 0.8);
    await node(SEED).dispatchEvent('wheel', { deltaY: -100, clientX: 300, clientY: 300 });
    assert.ok((await apart()) > small * 1.2);

    await frame.getByText('Fit').click();
    const xs = async () => [(await centre(SEED))[0], (await centre(OTHERS[0]))[0]];
    const before = await xs();
    const moved = async () => (await xs()).map((x, i) => Math.round(x - before[i]));
    const { x, y } = await frame.locator('#graph').boundingBox();
    await drag([x + 5, y + 5], 30);
    assert.deepEqual(await moved(), [30, 30]);
    await drag(await centre(SEED), 20);
    assert.deepEqual(await moved(), [50, 30]);
  });

  await t.test('it searches and filters', async () => {
    await frame.getByLabel('Search addresses').fill(' ergoaddress333');
    await frame.getByLabel('Search addresses').press('Enter');
    assert.equal(await frame.locator('#details code').innerText(), address(3));
    assert.equal(await frame.locator('.node:not(.dim)').count(), 1);
    await frame.getByLabel('Search addresses').fill('');
    await frame.locator('#cluster').selectOption({ index: 1 });
    assert.equal(await frame.locator('.node:visible').count(), 4);
    await frame.locator('#strength').fill('2');
    assert.equal(await frame.getByText(/^Showing/).innerText(), 'Showing 4 addresses and 1 relationship.');
    assert.equal(await frame.locator('line:not(.hidden)').count(), 1);
  });

  await t.test('a sample shows the cluster of its seed, and no count of it passes for a total', async () => {
    upstream.tools.get_clusters = JSON.stringify({
      ...CLUSTERS,
      seed_cluster_id: 'whales',
      clusters: { whales: [...OTHERS.slice(0, 3), '...and 4 more'] },
    });
    await embed('graph');
    await node(SEED).click();
    assert.deepEqual(await frame.locator('dd').allInnerTexts(), ['whales', 'at least 6', 'at least 24']);
    assert.equal(await frame.locator('option').last().textContent(), 'whales (4 of 7)');
    await node(OTHERS[4]).click();
    assert.equal(await frame.locator('dd').first().innerText(), 'not in this sample');
  });

  await t.test('it finds the labels that it shows', async () => {
    const label = await frame.locator('.seed text').textContent();
    for (const [text, matches] of [[label, 1], [label.replace('…', '...'), 1], ['WHALES', 4]]) {
      await frame.getByLabel('Search addresses').fill(text);
      assert.equal(await frame.locator('.node.match').count(), matches, text);
    }
  });

  await t.test('the keyboard and a pinch move it', async () => {
    const [fitted, before] = [await apart(), await centre(SEED)];
    for (const key of ['ArrowLeft', 'ArrowDown']) await frame.locator('#graph').press(key);
    assert.deepEqual((await centre(SEED)).map((at, i) => Math.round(at - before[i])), [40, -40]);
    await page.keyboard.press('+');
    assert.ok((await apart()) > fitted * 1.3);
    for (const key of ['0', 'Tab', 'Space']) await page.keyboard.press(key);
    assert.equal(await frame.locator('#details code').innerText(), SEED);

    const { x, y } = await frame.locator('#graph').boundingBox();
    const devtools = await page.context().newCDPSession(page);
    const touch = (type, ...xs) =>
      devtools.send('Input.dispatchTouchEvent', { type, touchPoints: xs.map((at, id) => ({ id, x: x + at, y: y + 200 })) });
    await touch('touchStart', 200, 300);
    await touch('touchMove', 150, 350);
    await touch('touchEnd');
    await eventually(async () => Math.abs((await apart()) / fitted - 2) < 0.05);
    assert.equal(await frame.locator('#details code').innerText(), SEED);
  });

  await t.test('a suspect answer has a notice, also on a narrow screen', async () => {
    await page.setViewportSize({ width: 320, height: 900 });
    upstream.tools.get_clusters = JSON.stringify({ seed_address: SEED, relationship_count: 0 });
    await embed('graph');
    await fitsItsFrame();
    assert.match(await frame.getByRole('alert').innerText(), /^This page is suspect/);
    assert.equal(await inFrame(() => document.compatMode), 'CSS1Compat');
    assert.deepEqual(errors, []);
  });

  await t.test("an upstream's page gets its height", async () => {
    upstream.tools.get_html = '<!doctype html><div style="height: 900px">tall</div>';
    await embed('own');
    await fitsItsFrame();
    assert.equal(await inFrame(() => innerHeight), 916);
  });

  await t.test("opened directly, it reaches neither the proxy's storage nor its routes", async () => {
    await page.goto(`${proxy.url}/own`);
    const calls = upstream.calls().length;
    const reached = await page.evaluate(async () => {
      const tries = [
        async () => sessionStorage.length,
        async () => localStorage.length,
        () => fetch('/status'),
        () => fetch('/get_clusters', { method: 'POST' }),
      ];
      return (await Promise.allSettled(tries.map((each) => each()))).map(({ status }) => status);
    });
    assert.deepEqual(reached, Array(4).fill('rejected'));
    assert.equal(upstream.calls().length, calls);
  });

  await t.test('the files that browsers ask for by themselves are no calls', async () => {
    for (const path of ['/favicon.ico', '/apple-touch-icon.png', '/robots.txt'])
      assert.equal((await send(proxy, { path })).status, 404);
    const { unknown, unlisted } = (await send(proxy, { path: '/status?format=json' })).json;
    assert.deepEqual([unknown.count, unlisted.failures], [0, 0]);
  });

  await t.test('with a key, a page asks for it, and is then shown where it cannot read it', async () => {
    await proxy.reload(`${CONFIG}\n[client chat]\napi_key = key-of-chat`);
    upstream.tools.get_html = '<p>secret</p><script>document.title = "ran"</script>';
    const enter = async (key) => {
      await page.getByLabel('API key').fill(key);
      await page.keyboard.press('Enter');
    };
    assert.equal((await page.goto(`${proxy.url}/own?n=1`)).status(), 401);
    await enter('wrong');
    await page.getByText('That is not the key.').waitFor();
    await enter('key-of-chat');
    await frame.getByText('secret').waitFor();
    assert.equal(await inFrame(() => document.title), 'ran');
    for (const read of [() => sessionStorage.key, () => parent.sessionStorage.key])
      await assert.rejects(inFrame(read), /SecurityError/);

    await page.goto(`${proxy.url}/graph`);
    await frame.locator('.seed').waitFor();
    await page.goto(`${proxy.url}/no_such_page`);
    await page.getByText('Unknown tool: no_such_page').waitFor();
  });
});
