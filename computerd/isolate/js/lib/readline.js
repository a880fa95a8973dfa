// node:readline

const { unsupportedMembers } = require("errors");
const { Interface } = require("readline/interface");

// Each writes a terminal's escape codes, if there is a stream.
function send(stream, codes, callback) {
  if (stream !== undefined && stream !== null && codes !== "") return stream.write(codes, callback);
  if (typeof callback === "function") require("process").nextTick(callback, null);
  return true;
}

const step = (count, forwards, backwards) =>
  count ? `\x1b[${Math.abs(count)}${count > 0 ? forwards : backwards}` : "";

module.exports = {
  Interface,
  createInterface: (...args) => new Interface(...args),
  clearLine: (stream, side, callback) => send(stream, `\x1b[${side < 0 ? 1 : side > 0 ? 0 : 2}K`, callback),
  clearScreenDown: (stream, callback) => send(stream, "\x1b[0J", callback),
  cursorTo: (stream, x, y, callback = y) =>
    send(
      stream,
      typeof y === "number" ? `\x1b[${y + 1};${x + 1}H` : `\x1b[${x + 1}G`,
      typeof callback === "function" ? callback : undefined,
    ),
  moveCursor: (stream, dx, dy, callback) => send(stream, step(dx, "C", "D") + step(dy, "B", "A"), callback),
  promises: require("readline/promises"),
};
unsupportedMembers(module.exports, "readline", ["emitKeypressEvents"], "there is no terminal; read lines");
