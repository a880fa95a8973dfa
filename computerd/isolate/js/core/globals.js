// All that guest code can see beyond the language. Each library loads when it is first touched.
const { defineProperty, getPrototypeOf } = Reflect;
const words = (text) => text.trim().split(/\s+/);

// Global name: [library, export]; without an export, the library itself.
const LAZY_GLOBALS = {
  console: ["console"],
  display: ["display", "display"],
  require: ["loader", "require"],
  process: ["process"],
  crypto: ["webcrypto"],
  performance: ["perf_hooks", "performance"],
  Intl: ["intl"],
  Buffer: ["buffer", "Buffer"],
  Blob: ["buffer/blob", "Blob"],
  File: ["buffer/blob", "File"],
  TextEncoder: ["encoding", "TextEncoder"],
  TextDecoder: ["encoding", "TextDecoder"],
  URL: ["url", "URL"],
  URLSearchParams: ["url", "URLSearchParams"],
  structuredClone: ["structured-clone", "structuredClone"],
  Event: ["event-target", "Event"],
  CustomEvent: ["event-target", "CustomEvent"],
  EventTarget: ["event-target", "EventTarget"],
  MessageChannel: ["message-channel", "MessageChannel"],
  MessageEvent: ["message-channel", "MessageEvent"],
  MessagePort: ["message-channel", "MessagePort"],
  PerformanceEntry: ["perf_hooks", "PerformanceEntry"],
  PerformanceMark: ["perf_hooks", "PerformanceMark"],
  PerformanceMeasure: ["perf_hooks", "PerformanceMeasure"],
  AbortController: ["abort", "AbortController"],
  AbortSignal: ["abort", "AbortSignal"],
  Headers: ["http/headers", "Headers"],
  Request: ["http/request", "Request"],
  Response: ["http/response", "Response"],
  FormData: ["http/form-data", "FormData"],
  fetch: ["http/fetch", "fetch"],
  CryptoKey: ["crypto/web-keys", "CryptoKey"],
};
for (const name of words(`
  ReadableStream ReadableStreamDefaultReader ReadableStreamBYOBReader ReadableStreamBYOBRequest
  ReadableStreamDefaultController ReadableByteStreamController WritableStream WritableStreamDefaultWriter
  WritableStreamDefaultController TransformStream TransformStreamDefaultController ByteLengthQueuingStrategy
  CountQueuingStrategy TextEncoderStream TextDecoderStream CompressionStream DecompressionStream
`)) {
  LAZY_GLOBALS[name] = ["stream/web", name];
}

// Node's name: library. Those that are enumerable are offered to a model as usable.
host.builtinModules = { __proto__: null, "path/posix": "path", "node:test": "test" };
for (const name of words(`
  assert assert/strict buffer console constants crypto diagnostics_channel events fs fs/promises http https module
  os path path/win32 perf_hooks process punycode querystring readline readline/promises stream stream/consumers
  stream/promises stream/web string_decoder timers timers/promises tty url util util/types zlib
`)) {
  host.builtinModules[name] = name;
}

// These are there so that packages load. They lack what they are for, or are old names for something else.
const UNLISTED_MODULES = { async_hooks: "async_hooks", net: "net", sys: "util" };
UNLISTED_MODULES.child_process = "child_process"; // it works only where ws:container is granted
for (const name of words(`
  cluster dgram dns dns/promises domain http2 inspector inspector/promises repl tls trace_events v8 vm wasi
  worker_threads node:sea node:test/reporters _http_agent _http_client _http_common _http_incoming _http_outgoing
  _http_server _stream_duplex _stream_passthrough _stream_readable _stream_transform _stream_wrap _stream_writable
  _tls_common _tls_wrap
`)) {
  UNLISTED_MODULES[name] = "lacking-modules";
}
for (const [name, value] of Object.entries(UNLISTED_MODULES)) {
  defineProperty(host.builtinModules, name, { value });
}

// [holder, method, its length, export of intl/methods]
const LOCALE_METHODS = [
  [Number.prototype, "toLocaleString", 0, "numberToLocaleString"],
  [BigInt.prototype, "toLocaleString", 0, "numberToLocaleString"],
  [Date.prototype, "toLocaleString", 0, "dateToLocaleString"],
  [Date.prototype, "toLocaleDateString", 0, "dateToLocaleDateString"],
  [Date.prototype, "toLocaleTimeString", 0, "dateToLocaleTimeString"],
  [Array.prototype, "toLocaleString", 0, "arrayToLocaleString"],
  [getPrototypeOf(Uint8Array.prototype), "toLocaleString", 0, "arrayToLocaleString"],
  [String.prototype, "toLocaleUpperCase", 0, "toLocaleUpperCase"],
  [String.prototype, "toLocaleLowerCase", 0, "toLocaleLowerCase"],
  [String.prototype, "localeCompare", 1, "localeCompare"],
];

function define(holder, name, value) {
  defineProperty(holder, name, { __proto__: null, value, writable: true, configurable: true });
  return value;
}

for (const [name, [library, member]] of Object.entries(LAZY_GLOBALS)) {
  defineProperty(globalThis, name, {
    configurable: true,
    get: () => define(globalThis, name, member ? require(library)[member] : require(library)),
    set(value) {
      define(globalThis, name, value);
    },
  });
}

for (const [holder, name, length, member] of LOCALE_METHODS) {
  let implementation;
  const { [name]: method } = {
    [name](first, second, third) {
      return (implementation ??= require("intl/methods")[member])(this, first, second, third);
    },
  };
  defineProperty(method, "length", { value: length });
  define(holder, name, method);
}

for (const [name, value] of Object.entries({ ...host.timers, global: globalThis, self: globalThis })) {
  define(globalThis, name, value);
}
