// What Linux tells of processes, and the two cores that the benchmark uses.
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';

const TICKS_PER_SECOND = Number(execFileSync('getconf', ['CLK_TCK']));

const statusField = (pid, name) =>
  new RegExp(`^${name}:\\s*(\\S+)`, 'm').exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1];

const allowed = statusField('self', 'Cpus_allowed_list').split(/[-,]/);
export const SERVER_CORE = allowed[0];
export const LOAD_CORE = allowed.at(-1);
export const BOTH_CORES = `${SERVER_CORE},${LOAD_CORE}`;

// The words to put before a command.
export const pinned = (cores) => ['taskset', '-c', cores];

export function pinSelf(cores) {
  execFileSync('taskset', ['-a', '-p', '-c', cores, String(process.pid)]);
}

// The fields after the command's name, which may itself hold spaces.
function statFields(pid) {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
    return stat
      .slice(stat.lastIndexOf(')') + 2)
      .split(' ')
      .map(Number);
  } catch {
    return [];
  }
}

export function withChildren(parent) {
  const pids = readdirSync('/proc').map(Number).filter(Boolean);
  return [parent, ...pids.filter((pid) => statFields(pid)[1] === parent)];
}

// User and system time, of all threads. A helper that has exited, as nginx's do, counts nothing.
export function cpuSeconds(pids) {
  const ticks = pids
    .map(statFields)
    .reduce((sum, fields) => sum + (fields[11] + fields[12] || 0), 0);
  return ticks / TICKS_PER_SECOND;
}

export const memoryBytes = (pid, field) => Number(statusField(pid, field)) * 1024;

// Waits out work that follows a reply, such as storing it.
export async function untilIdle(pid) {
  for (let before; before !== cpuSeconds([pid]); await delay(250)) before = cpuSeconds([pid]);
}
