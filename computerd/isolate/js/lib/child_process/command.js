// Turns Node's arguments into one call of ws:container, and its answer into how the process ended.

const { Buffer } = require("buffer");
const { asBuffer } = require("buffer/bytes");
const { expectType, invalidArgType, invalidArgValue, nodeError, outOfRange, unsupported } = require("errors");
const { errno, signals } = require("os/constants");

const TARGET = "ws:container#exec";
const CANNOT_START = /^bash: line 1: (?:exec: )?(.*?): (?:not found|No such|Permission|Is a dir|cannot exec)/;
const KILLED_NOTE = "computerd: the command was killed";
const USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const isGiven = (value) => value !== undefined && value !== null;
let lastPid = 1;

function checkText(name, text) {
  expectType(name, "string", text);
  if (text.includes("\0")) throw invalidArgValue(name, text, "must be a string without null bytes");
  return text;
}

function checkNumbers({ timeout, maxBuffer }) {
  if (isGiven(timeout) && !(Number.isInteger(timeout) && timeout >= 0))
    throw outOfRange("timeout", "an unsigned integer", timeout);
  if (isGiven(maxBuffer) && !(typeof maxBuffer === "number" && maxBuffer >= 0))
    throw outOfRange("options.maxBuffer", "a positive number", maxBuffer);
}

const nameOfSignal = (number) => Object.keys(signals).find((name) => signals[name] === number);

function signalName(signal) {
  const name = typeof signal === "number" ? nameOfSignal(signal) : `${signal}`.toUpperCase();
  if (!Object.hasOwn(signals, name)) throw nodeError(TypeError, "ERR_UNKNOWN_SIGNAL", `Unknown signal: ${signal}`);
  return name;
}

function toEnvironment(given) {
  const env = {};
  for (const name in given) {
    const label = `options.env['${name}']`;
    if (given[name] !== undefined) env[checkText(label, name)] = checkText(label, `${given[name]}`);
  }
  // process.env starts empty, so this is what `${folder}:${process.env.PATH}` gives.
  if (env.PATH) env.PATH = env.PATH.replace(/(?<=^|:)undefined(?=:|$)/g, USUAL_PATH);
  return env;
}

// `args` may be left out.
function toCommand(file, args, options) {
  if (checkText("file", file) === "") throw invalidArgValue("file", file, "cannot be empty");
  if (isGiven(args) && !Array.isArray(args)) {
    expectType("args", "object", args);
    return toCommand(file, [], args);
  }
  if (options === undefined) options = {};
  if (typeof options !== "object" || options === null || Array.isArray(options))
    throw invalidArgType("options", "object", options);
  let argv = [file, ...Array.from(args ?? [], (each, index) => checkText(`args[${index}]`, `${each}`))];
  const { shell, cwd, env } = options;
  if (isGiven(shell) && typeof shell !== "boolean") checkText("options.shell", shell);
  if (shell) argv = [shell === true ? "/bin/sh" : shell, "-c", argv.join(" ")];
  for (const name of ["uid", "gid", "argv0"]) {
    if (isGiven(options[name])) throw unsupported(`The option ${name} of child_process`);
  }
  checkNumbers(options);
  const folder = isGiven(cwd) ? require("fs/arguments").toPath(cwd, "options.cwd") : "";
  return {
    argv,
    options,
    cwd: require("path").resolve(folder),
    env: toEnvironment(env || require("process-env")),
    killSignal: signalName(options.killSignal ?? "SIGTERM"),
  };
}

function toStream(given, index) {
  if (!isGiven(given)) return index < 3 ? "pipe" : "ignore";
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

function argumentsFor({ argv, cwd, env, options }, input) {
  const stdin = input?.length > 0 ? input : undefined;
  return [argv, { cwd, env, stdin, timeoutMs: options.timeout || undefined, encoding: "buffer" }];
}

// It only tells children apart: process.kill cannot use it.
const newPid = () => ++lastPid;

const NOTHING = { status: null, signal: null, stdout: Buffer.alloc(0), stderr: Buffer.alloc(0) };

// The container starts a program from bash, so that is who says that it cannot.
function startFailure({ argv: [file] }, exitCode, stdout, stderr) {
  const code = { 126: "EACCES", 127: "ENOENT" }[exitCode];
  if (!code || stdout.length > 0) return undefined;
  const [line] = stderr.toString("utf8", 0, 8192).split("\n");
  const name = file.slice(file.lastIndexOf("/") + 1);
  const subject = CANNOT_START.exec(line)?.[1];
  return subject === name || subject?.endsWith(`/${name}`) ? code : undefined;
}

// The container gives 128 + n for a signal. 129 is left as a code, since git exits with that.
const signalFor = (exitCode) => (exitCode > 129 && nameOfSignal(exitCode - 128)) || null;

// Has `failure`, a code such as ENOENT, if the program did not start.
function toOutcome(command, answer) {
  const { exitCode, timedOut = false } = answer;
  const [stdout, stderr] = [answer.stdout, answer.stderr].map(asBuffer);
  const failure = startFailure(command, exitCode, stdout, stderr);
  if (failure) return { ...NOTHING, failure };
  const signal = timedOut ? command.killSignal : signalFor(exitCode);
  // The container says why it killed a command. Whoever set the timeout knows, and gets just what it printed.
  const note = timedOut && command.options.timeout ? stderr.lastIndexOf(KILLED_NOTE) : -1;
  const printed = note < 0 ? stderr : stderr.subarray(0, note);
  return { status: signal ? null : exitCode, signal, stdout, stderr: printed, timedOut };
}

// For a call that failed. Node reports a missing `cwd` as it does a missing program.
function outcomeOf(error) {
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

module.exports = {
  DEFAULT_MAX_BUFFER: 1024 * 1024,
  NOTHING,
  TARGET,
  argumentsFor,
  checkText,
  inputFrom,
  isFlood,
  newPid,
  outcomeOf,
  signalName,
  systemError,
  toCommand,
  toOutcome,
  toStdio,
  writeTo,
};
