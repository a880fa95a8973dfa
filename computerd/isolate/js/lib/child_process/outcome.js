// Turns the answer of ws:container into an outcome: how the process ended, and what it printed.

const { Buffer } = require("buffer");
const { asBuffer } = require("buffer/bytes");
const { nameOfSignal } = require("child_process/command");
const { errno } = require("os/constants");

const CANNOT_START = /^bash: line 1: (?:exec: )?(.*?): (?:not found|No such|Permission|Is a dir|cannot exec)/;
const KILLED_NOTE = "computerd: the command was killed";
const NOTHING = { status: null, signal: null, stdout: Buffer.alloc(0), stderr: Buffer.alloc(0) };

// The container starts each program from bash. So a program that cannot start shows only as bash's message.
function startFailure({ argv: [file] }, exitCode, stdout, stderr) {
  const code = { 126: "EACCES", 127: "ENOENT" }[exitCode];
  if (!code || stdout.length > 0) return undefined;
  const [line] = stderr.toString("utf8", 0, 8192).split("\n");
  const name = file.slice(file.lastIndexOf("/") + 1);
  const subject = CANNOT_START.exec(line)?.[1];
  return subject === name || subject?.endsWith(`/${name}`) ? code : undefined;
}

// The container reports death by signal n as the exit code 128 + n. 129 stays a code, since git exits with it.
const signalFor = (exitCode) => (exitCode > 129 && nameOfSignal(exitCode - 128)) || null;

// An outcome has `failure`, a code such as ENOENT, if the program did not start.
// `killedBy` is the signal that was asked for, if any. The container always uses SIGKILL.
function toOutcome(command, answer, killedBy) {
  const { exitCode, timedOut = false } = answer;
  const [stdout, stderr] = [answer.stdout, answer.stderr].map(asBuffer);
  const failure = startFailure(command, exitCode, stdout, stderr);
  if (failure) return { ...NOTHING, failure };
  const actual = timedOut ? command.killSignal : signalFor(exitCode);
  const signal = actual === "SIGKILL" ? (killedBy ?? actual) : actual;
  // The container adds a note to stderr when a command times out. Code that set the timeout expects no such note.
  const note = timedOut && command.options.timeout ? stderr.lastIndexOf(KILLED_NOTE) : -1;
  const printed = note < 0 ? stderr : stderr.subarray(0, note);
  return { status: signal ? null : exitCode, signal, stdout, stderr: printed, timedOut };
}

// For a call that failed. Node reports a missing `cwd` as it does a missing program.
function outcomeOfError(error) {
  if (error.code === "ENOENT") return { ...NOTHING, failure: error.code };
  throw error;
}

function systemError(code, verb, { argv: [file, ...spawnargs] }) {
  const syscall = `${verb} ${file}`;
  return Object.assign(new Error(`${syscall} ${code}`), { errno: -errno[code], code, syscall, path: file, spawnargs });
}

// Whether the call failed because the output passed `maxBuffer` by so much that no answer can hold it.
function isFlood(error, maxBuffer) {
  const isOfAnswer = error.code === "ERR_MAX_PAYLOAD_BYTES" && !error.message.includes("the request");
  return isOfAnswer && 2 * maxBuffer < host.limits.maxPayloadBytes;
}

module.exports = { NOTHING, isFlood, outcomeOfError, systemError, toOutcome };
