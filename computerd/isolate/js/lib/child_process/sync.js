// spawnSync, and the two forms that throw when a command fails.

const { Buffer } = require("buffer");
const { viewOf } = require("buffer/bytes");
const { DEFAULT_MAX_BUFFER, TARGET, argumentsFor, newPid } = require("child_process/command");
const { NOTHING, isFlood, outcomeOfError, systemError, toOutcome } = require("child_process/outcome");
const { inputFrom, toStdio, writeTo } = require("child_process/stdio");
const { invalidArgType, invalidArgValue } = require("errors");

function toInput({ input, encoding }, source) {
  if (!input) return inputFrom(source);
  if (ArrayBuffer.isView(input)) return viewOf(input);
  if (typeof input === "string") return Buffer.from(input, encoding === "buffer" ? undefined : encoding);
  throw invalidArgType("options.stdio[0]", ["string", "Buffer", "TypedArray", "DataView"], input);
}

// A refusal, such as a missing grant, is thrown. In the result's `error` it would look like a missing program.
function run(command, stdio) {
  const input = toInput(command.options, stdio[0]);
  const { maxBuffer = DEFAULT_MAX_BUFFER } = command.options;
  const overflow = { status: null, signal: command.killSignal, code: "ENOBUFS" };
  let outcome;
  try {
    outcome = toOutcome(command, host.callSync(TARGET, argumentsFor(command, input)));
  } catch (error) {
    if (stdio.includes("pipe", 1) && isFlood(error, maxBuffer)) return { ...NOTHING, ...overflow };
    outcome = outcomeOfError(error);
  }
  const piped = (stdio[1] === "pipe" ? outcome.stdout.length : 0) + (stdio[2] === "pipe" ? outcome.stderr.length : 0);
  if (piped > (maxBuffer || Infinity)) return { ...outcome, ...overflow };
  return { ...outcome, code: outcome.timedOut ? "ETIMEDOUT" : outcome.failure };
}

function spawnCommand(command) {
  const { encoding } = command.options;
  const isText = encoding && encoding !== "buffer";
  const stdio = toStdio(command.options.stdio);
  if (typeof stdio[0] === "object") throw invalidArgValue("stdio", stdio[0], "cannot be waited for: use `input`");
  if (isText) Buffer.from("", encoding); // an unknown one fails before the command runs
  const { status, signal, code, failure, ...outcome } = run(command, stdio);
  const error = code && { error: systemError(code, "spawnSync", command) };
  if (failure) return { ...error, status, signal, output: null, pid: 0, stdout: null, stderr: null };
  const [stdout, stderr] = [outcome.stdout, outcome.stderr].map((bytes, index) => {
    if (stdio[index + 1] === "pipe") return isText ? bytes.toString(encoding) : bytes;
    writeTo(stdio[index + 1], bytes);
    return null;
  });
  return { ...error, status, signal, output: [null, stdout, stderr], pid: newPid(), stdout, stderr };
}

// Returns the output. `shown` names the command in an error.
function outputOf(command, shown) {
  const result = spawnCommand(command);
  if (!command.options.stdio && result.stderr) require("process").stderr.write(result.stderr);
  if (!result.error && result.status === 0) return result.stdout;
  const details = result.stderr?.length > 0 ? `\n${result.stderr}` : "";
  throw Object.assign(result.error ?? new Error(`Command failed: ${shown}${details}`), result);
}

module.exports = { outputOf, spawnCommand };
