// ChildProcess. A command is one call, so its input is gathered before it starts, and its output comes at its end.

const { deliver } = require("callbacks");
const { checkSignalOption } = require("checks");
const { TARGET, argumentsFor, newPid, signalName } = require("child_process/command");
const { NOTHING, outcomeOfError, systemError, toOutcome } = require("child_process/outcome");
const { inputFrom, toStdio, writeTo } = require("child_process/stdio");
const { Input, closing } = require("child_process/input");
const { abortError, unsupported } = require("errors");
const EventEmitter = require("events");
const { Readable } = require("stream");
const { nextTick } = require("stream/ticks");

const PIECE_BYTES = 64 * 1024;
const HARMLESS_SIGNALS = /^SIG(CHLD|CONT|STOP|TSTP|TTIN|TTOU|URG|WINCH)$/;
const IS_PROGRAM = 'p=$(command -v -- "$1") && case $p in */*) test -f "$p" && test -x "$p";; esac';

// Settles once all ticks and microtasks so far have run, with the microtasks that they add.
const nextTurn = () => new Promise(nextTick).then(() => new Promise(nextTick));
const isFile = (sink) => typeof sink === "number" && sink > 2;
const isRead = (stream) => !stream.closed && (stream.readableFlowing || stream.listenerCount("readable") > 0);

let start;

class ChildProcess extends EventEmitter {
  connected = false;
  signalCode = null;
  exitCode = null;
  killed = false;
  #command;
  #call;
  #killedBy;
  #hasExited = false;

  static {
    start = (command) => new ChildProcess().#start(command);
  }

  #start(command) {
    const signal = checkSignalOption(command.options.signal);
    const stdio = toStdio(command.options.stdio);
    const input = new Input();
    const [stdout, stderr] = stdio.slice(1).map((each) => (each === "pipe" ? new Readable({ read() {} }) : null));
    const stdin = stdio[0] === "pipe" ? input : null;
    if (typeof stdio[0] === "object") stdio[0].on("error", (error) => input.destroy(error)).pipe(input);
    else if (!stdin) input.end(inputFrom(stdio[0]));
    input.on("error", () => {}); // `take` throws it, and the child emits it
    Object.assign(this, { spawnfile: command.argv[0], spawnargs: [...command.argv], pid: newPid() });
    Object.assign(this, { stdin, stdout, stderr, stdio: [stdin, stdout, stderr] });
    this.#command = { ...command, input };
    // The parent may close its own descriptor of an output file as soon as this returns.
    const sinks = stdio.slice(1).map((each) => (isFile(each) ? require("fs/open-files").duplicate(each) : each));
    if (signal) this.#watch(signal);
    this.#live(sinks).catch(host.reportUncaught);
    return this;
  }

  #watch(signal) {
    const abort = () => this.kill(this.#command.killSignal) && this.#tell("error", abortError(signal));
    if (signal.aborted) return nextTick(abort);
    signal.addEventListener("abort", abort, { once: true });
    return this.once("close", () => signal.removeEventListener("abort", abort));
  }

  // A listener that throws must not keep the later events from coming.
  #tell(...event) {
    deliver(() => this.emit(...event));
  }

  async #live(sinks) {
    const outcome = await this.#run().catch((error) => {
      const wasCancelled = this.#killedBy && error.code === "ABORT_ERR";
      return wasCancelled ? this.#killedOutcome() : { ...NOTHING, error };
    });
    const outputs = [this.stdout, this.stderr].filter(Boolean);
    for (const [index, bytes] of [outcome.stdout, outcome.stderr].entries()) {
      try {
        this.#give(sinks[index], this.stdio[index + 1], bytes);
      } catch (error) {
        this.#tell("error", error);
      }
    }
    if (outcome.failure || outcome.error) this.#fail(outcome);
    else await this.#exit(outcome, outputs);
    this.#command.input.destroy();
    for (const stream of outputs) if (stream.listenerCount("readable") === 0) stream.resume();
    await Promise.all(outputs.map(closing));
    await nextTurn();
    this.#tell("close", this.exitCode, this.signalCode);
  }

  #killedOutcome() {
    return { ...NOTHING, signal: this.#killedBy };
  }

  async #run() {
    const command = this.#command;
    await new Promise(nextTick);
    // Code may wait for "spawn" before it writes the input, so the event must come before the command starts.
    // A missing program must not emit it, so a first command looks for the program.
    if (this.listenerCount("spawn") > 0 && !command.options.shell) {
      const probe = { ...command, argv: ["/bin/sh", "-c", IS_PROGRAM, "sh", command.argv[0]], options: {} };
      const found = await this.#perform(probe).catch((error) => (this.#killedBy ? null : Promise.reject(error)));
      if (this.#killedBy || found.status === 0) this.#tell("spawn");
    } else this.#tell("spawn");
    await nextTurn();
    const input = await command.input.take(command.options.timeout, () => this.kill(command.killSignal));
    return this.#perform(command, input);
  }

  async #perform(command, input) {
    if (this.#killedBy) return this.#killedOutcome();
    this.#call = host.call(TARGET, argumentsFor(command, input));
    return this.#call.then((answer) => toOutcome(command, answer, this.#killedBy), outcomeOfError);
  }

  #give(sink, stream, bytes) {
    if (stream) {
      for (let at = 0; at < bytes.length; at += PIECE_BYTES) stream.push(bytes.subarray(at, at + PIECE_BYTES));
      stream.push(null);
      return;
    }
    try {
      writeTo(sink, bytes);
    } finally {
      if (isFile(sink)) require("fs").closeSync(sink);
    }
  }

  #fail({ failure, error = systemError(failure, "spawn", this.#command) }) {
    this.#hasExited = true;
    this.pid = undefined;
    this.exitCode = error.errno ?? -1;
    this.#tell("error", error);
  }

  // "exit" waits for the outputs that are being read. Otherwise code that reads first and listens then would miss it.
  async #exit({ status, signal, timedOut }, outputs) {
    this.killed ||= Boolean(timedOut);
    do {
      await Promise.all(outputs.filter(isRead).map(closing));
      await nextTurn();
    } while (outputs.some(isRead));
    this.#hasExited = true;
    this.exitCode = status;
    this.signalCode = signal;
    this.#tell("exit", status, signal);
  }

  kill(signal = "SIGTERM") {
    if (signal === 0) return !this.#hasExited;
    const name = signalName(signal);
    if (HARMLESS_SIGNALS.test(name)) throw unsupported(`Sending ${name}`, "a command can only be ended");
    if (this.#hasExited || !this.#command) return false;
    this.killed = true;
    this.#killedBy ??= name;
    this.#command.input.destroy();
    if (this.#call) host.cancel(this.#call);
    return true;
  }

  // A cell lasts until its calls are answered, so these change nothing.
  ref() {}

  unref() {}

  spawn() {
    throw unsupported("ChildProcess.prototype.spawn", "use child_process.spawn");
  }

  [Symbol.dispose]() {
    if (!this.killed) this.kill();
  }
}

module.exports = { ChildProcess, start };
