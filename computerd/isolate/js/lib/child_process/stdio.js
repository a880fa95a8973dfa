// The `stdio` option: where a child's input comes from, and where its two outputs go.

const { invalidArgValue, unsupported } = require("errors");

function toStream(given, index) {
  if (given === undefined || given === null) return index < 3 ? "pipe" : "ignore";
  if (given === "pipe" || given === "overlapped") return "pipe";
  if (given === "ignore") return given;
  if (given === "ipc") throw unsupported("An IPC channel", "pass data by stdin, stdout or files");
  const descriptor = given === "inherit" ? index : (given.fd ?? given);
  if (typeof descriptor === "number") return descriptor === 0 ? "ignore" : descriptor;
  if (typeof given.pipe === "function") return given;
  throw invalidArgValue("stdio", given);
}

// For each of the three: "pipe", "ignore", a descriptor or a stream.
function toStdio(stdio) {
  const list = typeof stdio === "string" ? [stdio, stdio, stdio] : (stdio ?? []);
  if (!Array.isArray(list)) throw invalidArgValue("stdio", stdio);
  const streams = Array.from({ length: Math.max(3, list.length) }, (_, index) => toStream(list[index], index));
  if (streams.slice(3).some((each) => each !== "ignore")) throw unsupported("A fourth entry in stdio", "use a file");
  return streams.slice(0, 3);
}

const inputFrom = (source) => (typeof source === "number" ? require("fs").readFileSync(source) : undefined);

function writeTo(sink, bytes) {
  if (bytes.length === 0 || sink === "ignore") return;
  if (typeof sink === "number") require("fs").writeFileSync(sink, bytes);
  else sink.write(bytes);
}

module.exports = { inputFrom, toStdio, writeTo };
