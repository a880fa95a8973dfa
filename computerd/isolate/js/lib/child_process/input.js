// A child's stdin. It gathers what is written, since a command gets all of its input as it starts.

const { Buffer } = require("buffer");
const { unsupported } = require("errors");
const { Writable } = require("stream");

const { clearTimeout, setTimeout } = host.timers;
const PATIENCE_MS = 1000;
const STILL_OPEN = "child_process: a command has not started, since it waits for stdin.end()";
const LATE_INPUT =
  "a command gets all of its input as it starts. Write or pipe to stdin before the next await, " +
  'if only `stdin.write("")`: the command then waits for `stdin.end()`';

const closing = (stream) => stream.closed || new Promise((resolve) => stream.once("close", resolve));

class Input extends Writable {
  #pieces = [];
  #size = 0;
  #isWanted = false;
  #isPiped = false;
  #isTaken = false;

  constructor() {
    super();
    this.once("pipe", () => (this.#isWanted = this.#isPiped = true));
  }

  // A late write throws, because an "error" event with no listener would not fail the cell.
  #admit(chunk) {
    if (this.#isTaken && chunk?.length > 0 && typeof chunk !== "function" && !this.writableEnded)
      throw unsupported("Writing to a running command", LATE_INPUT);
    this.#isWanted = true;
  }

  write(chunk, ...rest) {
    this.#admit(chunk);
    return super.write(chunk, ...rest);
  }

  end(chunk, ...rest) {
    this.#admit(chunk);
    return super.end(chunk, ...rest);
  }

  _write(chunk, encoding, callback) {
    this.#pieces.push(Buffer.from(chunk));
    this.#size += chunk.length;
    const most = host.limits.maxPayloadBytes;
    if (this.#size <= most) return callback();
    return callback(unsupported(`An input of more than max_payload_bytes (${most})`, "let the command read a file"));
  }

  // Returns the input. If something has begun to write, it first waits for `end()`.
  // `pipeline` begins by listening for "finish", so that counts too.
  async take(timeout, onTimeout) {
    if (!this.closed && (this.#isWanted || this.listenerCount("finish") > 0)) {
      // Code that waits for an answer before it ends the input would stall, with no hint of why.
      const warn = () => this.#isPiped || host.log("warn", STILL_OPEN);
      const timer = timeout ? setTimeout(onTimeout, timeout) : setTimeout(warn, PATIENCE_MS);
      await closing(this);
      clearTimeout(timer);
    }
    this.#isTaken = true;
    if (this.errored) throw this.errored;
    return Buffer.concat(this.#pieces.splice(0));
  }
}

module.exports = { Input, closing };
