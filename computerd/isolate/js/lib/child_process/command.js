// Turns Node's arguments into a command, and a command into one call of ws:container.

const { expectType, invalidArgType, invalidArgValue, nodeError, outOfRange, unsupported } = require("errors");
const { signals } = require("os/constants");

const TARGET = "ws:container#exec";
const DEFAULT_MAX_BUFFER = 1024 * 1024;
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
  // process.env starts empty, so the usual `${folder}:${process.env.PATH}` ends in the word "undefined".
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

function argumentsFor({ argv, cwd, env, options }, input) {
  const stdin = input?.length > 0 ? input : undefined;
  return [argv, { cwd, env, stdin, timeoutMs: options.timeout || undefined, encoding: "buffer" }];
}

// A pid only tells children apart. It names no process.
const newPid = () => ++lastPid;

module.exports = { DEFAULT_MAX_BUFFER, TARGET, argumentsFor, checkText, nameOfSignal, newPid, signalName, toCommand };
