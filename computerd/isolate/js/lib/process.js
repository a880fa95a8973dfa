// The global process. Every fact in it is fixed: none comes from the host.

const { deliver } = require("callbacks");
const { expectType, invalidArgType, unsupported, unsupportedMembers } = require("errors");
const EventEmitter = require("events");

// The release whose behaviour the libraries follow; packages choose code paths by it.
const NODE_VERSION = "20.19.0";
const UMASK = 0o022;
const NANOSECONDS_PER_SECOND = 1_000_000_000n;

function nextTick(callback, ...args) {
  expectType("callback", "function", callback);
  queueMicrotask(() => deliver(callback, ...args));
}

// Each write is one log entry. An entry is a line, so a final newline is dropped.
function outputStream(fd, level) {
  let decoder;
  function decode(chunk) {
    if (!ArrayBuffer.isView(chunk)) throw invalidArgType("chunk", ["string", "Buffer", "Uint8Array"], chunk);
    decoder ??= new (require("encoding").TextDecoder)();
    return decoder.decode(chunk, { stream: true });
  }
  function write(chunk, encoding, callback = encoding) {
    if (typeof chunk === "string" && typeof encoding === "string") {
      chunk = require("buffer").Buffer.from(chunk, encoding);
    }
    const text = typeof chunk === "string" ? chunk : decode(chunk);
    if (text !== "") host.log(level, text.endsWith("\n") ? text.slice(0, -1) : text);
    if (typeof callback === "function") nextTick(callback, null);
    return true;
  }
  // A pipeline waits for "finish". The stream can still be written to afterwards.
  function end(...args) {
    const callback = typeof args.at(-1) === "function" ? args.pop() : undefined;
    if (args[0] !== undefined && args[0] !== null) write(args[0], args[1]);
    nextTick(() => {
      stream.emit("finish");
      callback?.();
    });
    return stream;
  }
  const stream = Object.assign(new EventEmitter(), { fd, isTTY: false, writable: true, write, end });
  for (const name of ["cork", "uncork", "destroy", "setDefaultEncoding"]) stream[name] = () => stream;
  return stream;
}

const nanoseconds = () => BigInt(Math.round(host.performance.now() * 1e6));

function hrtime(since = [0, 0]) {
  if (!Array.isArray(since) || since.length !== 2)
    throw invalidArgType("time", "an array of two numbers", since);
  const elapsed = nanoseconds() - BigInt(since[0]) * NANOSECONDS_PER_SECOND - BigInt(since[1]);
  return [Number(elapsed / NANOSECONDS_PER_SECOND), Number(elapsed % NANOSECONDS_PER_SECOND)];
}
hrtime.bigint = nanoseconds;

function emitWarning(warning, typeOrOptions, code) {
  const options = typeof typeOrOptions === "string" ? { type: typeOrOptions, code } : { ...typeOrOptions };
  if (typeof warning === "string") {
    warning = Object.assign(new Error(warning), { name: options.type || "Warning" });
    if (typeof options.code === "string") warning.code = options.code;
    if (typeof options.detail === "string") warning.detail = options.detail;
  }
  if (!(warning instanceof Error)) throw invalidArgType("warning", ["string", "Error"], warning);
  if (warning.name === "DeprecationWarning" && process.noDeprecation) return;
  const detail = warning.detail ? `\n${warning.detail}` : "";
  host.log("warn", `${warning.code ? `[${warning.code}] ` : ""}${warning.name}: ${warning.message}${detail}`);
  nextTick(() => process.emit("warning", warning));
}

function exit(code = process.exitCode ?? 0) {
  throw unsupported(`process.exit(${code})`, "end a cell with return, or fail it with throw");
}

function getBuiltinModule(id) {
  expectType("id", "string", id);
  const { builtinName, loadBuiltin } = require("loader/builtins");
  const name = builtinName(id);
  return name && loadBuiltin(name);
}

function umask(mask = UMASK) {
  if (mask !== UMASK) throw unsupported("Setting process.umask", "give each file its mode");
  return UMASK;
}

const process = Object.assign(new EventEmitter(), {
  title: "computerd",
  version: `v${NODE_VERSION}`,
  versions: { node: NODE_VERSION },
  release: { name: "node" },
  platform: "linux",
  arch: "x64",
  pid: 1,
  ppid: 0,
  argv: ["computerd"],
  argv0: "computerd",
  execArgv: [],
  execPath: "computerd",
  env: require("process-env"),
  features: {},
  // Packages read this to choose a native addon. With it they reach the addon, and its clear error.
  report: { getReport: () => ({ header: { glibcVersionRuntime: "2.36" }, sharedObjects: [] }) },
  config: { variables: {} },
  exitCode: undefined,
  stdout: outputStream(1, "log"),
  stderr: outputStream(2, "error"),
  stdin: { fd: 0, isTTY: false },
  cwd: () => require("path").resolve(),
  emitWarning,
  exit,
  getBuiltinModule,
  hrtime,
  nextTick,
  umask,
  allowedNodeEnvironmentFlags: new Set(),
  hasUncaughtExceptionCaptureCallback: () => false,
  sourceMapsEnabled: false,
  setSourceMapsEnabled() {},
  uptime: () => host.performance.now() / 1000,
});
const READING = ["on", "once", "pipe", "read", "resume", "setEncoding", "iterator"];
unsupportedMembers(process.stdin, "process.stdin", READING, "there is no standard input; read a file");
process.stdin[Symbol.asyncIterator] = process.stdin.iterator;
Object.defineProperty(process, Symbol.toStringTag, { value: "process", configurable: true });

// These can be imported, and are undefined: packages test for them, as other platforms lack them too.
const UNDEFINED = `getuid geteuid getgid getegid getgroups setuid seteuid setgid setegid setgroups initgroups assert
  debugPort domain moduleLoadList`.split(/\s+/);
for (const name of UNDEFINED) process[name] = undefined;

const LACKING = `abort availableMemory binding chdir constrainedMemory cpuUsage dlopen getActiveResourcesInfo kill
  loadEnvFile memoryUsage openStdin reallyExit resourceUsage setUncaughtExceptionCaptureCallback`.split(/\s+/);
const advice = "code is no process of its own, and cannot see the machine; a host module (ws:NAME) can";
module.exports = unsupportedMembers(process, "process", LACKING, advice);
