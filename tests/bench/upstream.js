// The benchmark's MCP server (see server.js) over stdio: upstream.js [FURTHER-TOOLS]
import { onLines } from '../e2e/support/wire.js';
import { addTools, answerChunks } from './server.js';

addTools(Number(process.argv[2] ?? 0));

onLines(process.stdin, (line) => {
  process.stdout.cork();
  for (const chunk of answerChunks(line)) process.stdout.write(chunk);
  process.stdout.uncork();
});
