// exec and execFile: a child whose output is gathered for a callback.

const { Buffer } = require("buffer");
const { start } = require("child_process/child");
const { DEFAULT_MAX_BUFFER } = require("child_process/command");
const { isFlood } = require("child_process/outcome");
const { nodeError } = require("errors");

const overflow = (name) =>
  nodeError(RangeError, "ERR_CHILD_PROCESS_STDIO_MAXBUFFER", `${name} maxBuffer length exceeded`);

// `cmd` names the command in an error.
function startGathering(command, cmd, callback) {
  const { encoding, maxBuffer } = { encoding: "utf8", maxBuffer: DEFAULT_MAX_BUFFER, ...command.options };
  const limit = maxBuffer ?? Infinity;
  const child = start({ ...command, options: { ...command.options, stdio: "pipe" } });
  let error = null;
  let isDone = false;

  function gather(name) {
    const stream = child[name];
    const pieces = [];
    let size = 0;
    if (Buffer.isEncoding(encoding)) stream.setEncoding(encoding);
    stream.on("data", (piece) => {
      const room = limit - size;
      size += typeof piece === "string" ? Buffer.byteLength(piece, stream.readableEncoding) : piece.length;
      if (room > 0) pieces.push(size > limit ? piece.slice(0, room) : piece);
      if (size > limit) error ??= overflow(name);
    });
    return () => (stream.readableEncoding ? pieces.join("") : Buffer.concat(pieces));
  }

  const outputs = [gather("stdout"), gather("stderr")];

  function finish(code, signal) {
    if (isDone) return;
    isDone = true;
    const [stdout, stderr] = outputs.map((whole) => whole());
    if (!error && code !== 0) {
      error = Object.assign(new Error(`Command failed: ${cmd}\n${stderr}`), { code, killed: child.killed, signal });
    }
    callback?.(error && Object.assign(error, { cmd }), stdout, stderr);
  }

  child.on("close", finish).on("error", (failure) => {
    error = isFlood(failure, limit) ? overflow("stdout") : failure;
    // With no callback, nobody would learn of a refusal such as a missing grant. Throwing it logs it.
    if (!callback && error.errno === undefined && error.name !== "AbortError") throw error;
    finish();
  });
  return child;
}

module.exports = { startGathering };
