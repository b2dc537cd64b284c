// The child process behind stdioUpstream(). It decides nothing: its input goes to the unix socket
// that its argument names, after one line about itself, and each line from there is an order,
// `stdout BASE64`, `stderr BASE64` or `exit BASE64`.
import { connect } from 'node:net';
import { onLines } from './wire.js';

const test = connect(process.argv[2]);
test.write(`${JSON.stringify({ pid: process.pid, cwd: process.cwd(), env: process.env })}\n`);
process.stdin.pipe(test);

// Writes to a pipe block, as a real server's do, so orders take effect in order.
onLines(test, (line) => {
  const [order, data] = line.split(' ');
  const bytes = Buffer.from(data, 'base64');
  if (order === 'exit') process.exit(Number(bytes));
  process[order].write(bytes);
});
for (const stream of [test, process.stdout, process.stderr]) {
  stream.on('error', () => process.exit(1));
}
test.on('close', () => process.exit(0));
