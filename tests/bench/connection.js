// A kept-alive connection that costs the benchmark little, for load that wrk cannot make.
import { connect } from 'node:net';
import { splitReply } from '../e2e/support/index.js';

export function httpText({ url }, { path, headers, body }, length = body.length) {
  const fields = {
    host: new URL(url).host,
    'content-type': 'application/json',
    'content-length': length,
    ...headers,
  };
  const lines = Object.entries(fields).map(([name, value]) => `${name}: ${value}\r\n`);
  return `POST ${path} HTTP/1.1\r\n${lines.join('')}\r\n${body}`;
}

export class Connection {
  #server;
  #socket;
  #waiting = [];
  #unread = Buffer.alloc(0);

  constructor(server) {
    this.#server = server;
    this.#socket = connect({ host: '127.0.0.1', port: server.port, noDelay: true });
    this.#socket.on('data', (chunk) => this.#read(chunk));
    this.#socket.on('error', (error) => this.#fail(error));
    this.#socket.on('close', () => this.#fail(new Error('the server closed a connection')));
  }

  get open() {
    return !this.#socket.destroyed;
  }

  // Requests may overlap. → the reply, with the milliseconds that it took in `ms`.
  exchange(request) {
    const bytes = Buffer.from(httpText(this.#server, request));
    return new Promise((resolve, reject) => {
      this.#waiting.push({ resolve, reject, start: performance.now() });
      this.#socket.write(bytes);
    });
  }

  // A reset leaves no port in TIME_WAIT, of which ten thousand a round would be too many.
  close() {
    if (this.open) this.#socket.resetAndDestroy();
  }

  #read(chunk) {
    const now = performance.now();
    this.#unread = Buffer.concat([this.#unread, chunk]);
    for (let split; (split = splitReply(this.#unread)); this.#unread = split[1]) {
      const [reply] = split;
      const { resolve, reject, start } = this.#waiting.shift();
      if (reply.status === 200) resolve({ ...reply, ms: now - start });
      else reject(new Error(`status ${reply.status}: ${reply.text}`));
    }
  }

  #fail(error) {
    for (const { reject } of this.#waiting.splice(0)) reject(error);
  }
}
