// Proxies that share a Redis, each with a cache directory and a child of its own.
//
//   const { proxies: [a, b], redis, upstream } = await startFleet(t, {tools, config, size, redis})
//   await joinFleet(t, url, {upstream, config, ...})   one more, once it has joined
//     await proxy.ask(name, args, options)   over REST → its outcome and data, as in "shared 7",
//                                            once the answer is stored
//     await proxy.fleet()                    that part of its /status
//     await proxy.rejoined()                 it has joined once more
import { restClient } from './clients.js';
import { send } from './http.js';
import { startProxy } from './proxy.js';
import { startRedis } from './redis.js';
import { stdioUpstream } from './stdio-upstream.js';

export const fleetConfig = (url, config = '') => `[cache]\nnamespace = test\nshared_url = ${url}\n${config}`;

export function outcomeIn({ headers }) {
  const status = headers['cache-status'];
  return /detail=(shared|stale)/.exec(status)?.[1] ?? /hit|miss|bypass/.exec(status)[0];
}

export async function joinFleet(t, url, { config, alone, ...options }) {
  const proxy = await startProxy(t, { config: fleetConfig(url, config), ...options });
  Object.assign(proxy, {
    async ask(name, args = {}, more = undefined) {
      const reply = await restClient(proxy).call(name, args, more);
      await proxy.stored();
      return `${outcomeIn(reply)} ${JSON.stringify(reply.envelope.data)}`;
    },
    fleet: async () => (await send(proxy, { path: '/status?format=json' })).json.fleet,
    rejoined: () => proxy.log.next(/^info: joined the fleet at /),
  });
  if (!alone) await proxy.rejoined();
  return proxy;
}

export async function startFleet(t, { tools, config, size = 2, redis }) {
  redis ??= await startRedis(t);
  const upstream = await stdioUpstream(t, { tools });
  const members = Array.from({ length: size }, () => joinFleet(t, redis.url, { upstream, config }));
  return { redis, upstream, proxies: await Promise.all(members) };
}
