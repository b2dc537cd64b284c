// The section on hits over TLS, beside nginx with the same certificate and cipher.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect } from 'node:tls';
import { send } from '../e2e/support/index.js';
import { serverCertificate } from '../e2e/support/tls.js';
import { FIRST, KB } from './document.js';
import { race } from './load.js';
import { atLeast, ratioRow } from './report.js';
import { startNginx, startOrigin } from './rivals.js';
import { hitLeg, startSubject } from './subject.js';
import { FACES, perSecond, rivalLeg } from './throughput.js';

const SIZES = [
  ['5 KB', 5 * KB, atLeast(1)],
  ['60 KB', 60 * KB],
];

// Both servers follow the client's order of ciphers, so what they agree with one they agree with wrk.
async function cipherOf({ url }, ca) {
  const socket = connect({ host: '127.0.0.1', port: new URL(url).port, ca });
  await once(socket, 'secureConnect');
  const { name } = socket.getCipher();
  socket.destroy();
  return name;
}

export async function tls(t, options) {
  const certificate = serverCertificate(t);
  const [proxy, origin] = [await startSubject(t, { certificate }), await startOrigin(t)];
  const cipher = await cipherOf(proxy, certificate.cert);
  const rows = [];
  for (const [size, bytes, goal] of SIZES) {
    const nginx = await startNginx(t, origin, bytes, certificate);
    assert.equal(await cipherOf(nginx, certificate.cert), cipher);
    for (const face of ['modern', 'rest']) {
      const ours = await hitLeg(proxy, proxy.faces[face], bytes);
      const body = (origin.body = (await send(proxy, ours.request(FIRST, FIRST))).text);
      const rates = await race({ proxy: ours, nginx: await rivalLeg(nginx, ours, body) }, options);
      const work = `hit over ${cipher}, ${size}, ${FACES[face]}`;
      rows.push(ratioRow(work, rates.proxy, 'nginx', rates.nginx, perSecond, goal));
    }
  }
  return rows;
}
