// Node's modules whose work the guest cannot do. Packages import many that they never call, so each loads.
// Its constants and its facts about this thread are true, and the rest throws when it is used.

const { ADVICE, unsupportedMembers } = require("errors");

const words = (text) => text.trim().split(/\s+/);
const pick = (source, names) => Object.fromEntries(words(names).map((name) => [name, source[name]]));
const loaded = new Map();

const DNS_ERRORS = `NODATA FORMERR SERVFAIL NOTFOUND NOTIMP REFUSED BADQUERY BADNAME BADFAMILY BADRESP CONNREFUSED
  TIMEOUT FILE NOMEM DESTRUCTION BADSTR BADFLAGS NONAME BADHINTS NOTINITIALIZED LOADIPHLPAPI ADDRGETNETWORKPARAMS
  CANCELLED`;
const DNS_FUNCTIONS = `lookup lookupService Resolver getDefaultResultOrder setDefaultResultOrder getServers setServers
  resolve resolve4 resolve6 resolveAny resolveCaa resolveCname resolveMx resolveNaptr resolveNs resolvePtr resolveSoa
  resolveSrv resolveTxt reverse`;
const dnsErrors = () => ({
  ...Object.fromEntries(words(DNS_ERRORS).map((name) => [name, `E${name}`])),
  EOF: "EOF",
});

function http2Constants() {
  const constants = {
    NGHTTP2_NO_ERROR: 0,
    NGHTTP2_INTERNAL_ERROR: 2,
    NGHTTP2_REFUSED_STREAM: 7,
    NGHTTP2_CANCEL: 8,
  };
  const headers = `:authority :method :path :protocol :scheme :status accept accept-encoding authorization
    content-encoding content-length content-type expect host location te user-agent`;
  for (const header of words(headers)) {
    constants[`HTTP2_HEADER_${header.replace(":", "").replaceAll("-", "_").toUpperCase()}`] = header;
  }
  return constants;
}

function mainThread() {
  const data = new Map();
  return {
    ...pick(require("message-channel"), "MessageChannel MessagePort receiveMessageOnPort"),
    isMainThread: true,
    threadId: 0,
    parentPort: null,
    workerData: null,
    resourceLimits: {},
    SHARE_ENV: Symbol.for("nodejs.worker_threads.SHARE_ENV"),
    getEnvironmentData: (key) => data.get(key),
    setEnvironmentData: (key, value) => void data.set(key, value),
  };
}

function primaryProcess() {
  const facts = { isPrimary: true, isMaster: true, isWorker: false, workers: {}, settings: {} };
  return Object.assign(new (require("events"))(), facts, { SCHED_NONE: 1, SCHED_RR: 2, schedulingPolicy: 2 });
}

// The package got constructs a TLSSocket as it loads, to find its handle's class. So only the methods throw.
function TLSSocket() {
  this._handle = { _parentWrap: Object.create(require("net").Socket.prototype) };
}
const SOCKET_METHODS = "addListener connect destroy end on once pipe read setTimeout write";
unsupportedMembers(TLSSocket.prototype, "tls.TLSSocket", words(SOCKET_METHODS), ADVICE.sockets);

const inspector = {
  advice: "use console.log and performance.now",
  lacks: "open close waitForDebugger Session",
  has: () => ({ url: () => undefined, console: require("console"), Network: {} }),
};

// For each module: the functions and classes that it `lacks`, the `advice` that they give, and what it `has`.
const MODULES = {
  cluster: {
    advice: ADVICE.processes,
    lacks: "Worker setupPrimary setupMaster fork disconnect",
    has: primaryProcess,
  },
  dgram: { advice: ADVICE.sockets, lacks: "createSocket Socket" },
  dns: {
    advice: ADVICE.sockets,
    lacks: DNS_FUNCTIONS,
    has: () => ({ ...dnsErrors(), ADDRCONFIG: 32, ALL: 16, V4MAPPED: 8, promises: load("dns/promises") }),
  },
  "dns/promises": { advice: ADVICE.sockets, lacks: DNS_FUNCTIONS, has: dnsErrors },
  domain: { advice: "use try and catch", lacks: "Domain create createDomain", has: () => ({ active: null }) },
  http2: {
    advice: ADVICE.sockets,
    lacks: `connect createServer createSecureServer getDefaultSettings getPackedSettings getUnpackedSettings
      performServerHandshake Http2ServerRequest Http2ServerResponse`,
    has: () => ({ constants: http2Constants(), sensitiveHeaders: Symbol("sensitiveHeaders") }),
  },
  inspector,
  "inspector/promises": inspector,
  repl: {
    advice: "send the code as a cell",
    lacks: "start writer REPLServer Recoverable isValidSyntax",
    has: () => ({
      REPL_MODE_SLOPPY: Symbol("repl-sloppy"),
      REPL_MODE_STRICT: Symbol("repl-strict"),
      builtinModules: require("module").builtinModules.filter((name) => !name.startsWith("_")),
    }),
  },
  sea: {
    advice: "read files with fs",
    lacks: "getAsset getRawAsset getAssetAsBlob",
    has: () => ({ isSea: () => false }),
  },
  "test/reporters": { advice: "node:test writes its report to the logs", lacks: "dot junit lcov spec tap" },
  tls: {
    advice: ADVICE.sockets,
    lacks: `checkServerIdentity connect convertALPNProtocols createSecureContext createSecurePair createServer
      getCiphers SecureContext Server`,
    has: () => ({
      TLSSocket,
      CLIENT_RENEG_LIMIT: 3,
      CLIENT_RENEG_WINDOW: 600,
      DEFAULT_CIPHERS: "",
      DEFAULT_ECDH_CURVE: "auto",
      DEFAULT_MIN_VERSION: "TLSv1.2",
      DEFAULT_MAX_VERSION: "TLSv1.3",
      rootCertificates: Object.freeze([]),
    }),
  },
  trace_events: {
    advice: "use performance.mark and performance.measure",
    lacks: "createTracing",
    has: () => ({ getEnabledCategories: () => undefined }),
  },
  v8: {
    advice: "the engine is not V8; to copy a value use structuredClone, and to store one use JSON",
    lacks: `cachedDataVersionTag getHeapSnapshot getHeapStatistics getHeapSpaceStatistics getHeapCodeStatistics
      setFlagsFromString Serializer Deserializer DefaultSerializer DefaultDeserializer serialize deserialize
      takeCoverage stopCoverage writeHeapSnapshot queryObjects setHeapSnapshotNearHeapLimit GCProfiler`,
    has: () => ({
      promiseHooks: unsupportedMembers(
        {},
        "v8.promiseHooks",
        words("createHook onAfter onBefore onInit onSettled"),
      ),
      startupSnapshot: { isBuildingSnapshot: () => false },
    }),
  },
  vm: {
    advice: "send the code as a cell, or write it to a file and import that",
    lacks: `Script compileFunction createContext createScript measureMemory runInContext runInNewContext
      runInThisContext`,
    has: () => ({ isContext: () => false, constants: {} }),
  },
  wasi: { advice: "the engine has no WebAssembly; use a host module (ws:NAME)", lacks: "WASI" },
  worker_threads: {
    advice: ADVICE.processes,
    lacks: "BroadcastChannel Worker markAsUntransferable moveMessagePortToContext postMessageToThread",
    has: mainThread,
  },

  // Node's old names for parts of other modules.
  _http_agent: { has: () => pick(require("http"), "Agent globalAgent") },
  _http_client: { has: () => pick(require("http"), "ClientRequest") },
  _http_common: {
    advice: ADVICE.sockets,
    lacks: "HTTPParser freeParser isLenient prepareError",
    has: () => ({ CRLF: "\r\n", methods: require("http").METHODS }),
  },
  _http_incoming: { has: () => pick(require("http"), "IncomingMessage") },
  _http_outgoing: {
    has: () => pick(require("http"), "OutgoingMessage validateHeaderName validateHeaderValue"),
  },
  _http_server: { has: () => pick(require("http"), "STATUS_CODES Server ServerResponse") },
  _stream_duplex: { has: () => require("stream").Duplex },
  _stream_passthrough: { has: () => require("stream").PassThrough },
  _stream_readable: { has: () => require("stream").Readable },
  _stream_transform: { has: () => require("stream").Transform },
  _stream_wrap: { has: () => require("net").Socket },
  _stream_writable: { has: () => require("stream").Writable },
  _tls_common: { has: () => pick(load("tls"), "SecureContext createSecureContext") },
  _tls_wrap: { has: () => pick(load("tls"), "Server TLSSocket connect createServer") },
};

function load(name) {
  if (!loaded.has(name)) {
    const { advice, lacks, has } = MODULES[name];
    loaded.set(name, unsupportedMembers(has?.() ?? {}, name, lacks ? words(lacks) : [], advice));
  }
  return loaded.get(name);
}

module.exports = { load };
