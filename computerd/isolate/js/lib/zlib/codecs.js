// Each of zlib's codecs, by the name of its class. Both ways to use one check the options at once:
// `open(options)` gives a coder, and `prepare(options)` a function from all the input to all the output.

const { concat } = require("buffer/bytes");
const { checkBinary } = require("buffer/checks");
const { checkInteger } = require("checks");
const { nodeError, unsupported } = require("errors");
const { deflater, brotliEncoder, Inflater, BrotliDecoder } = require("zlib/coders");
const { constants, native } = require("zlib/constants");

// Whole output is built outside the heap, so it needs a bound of its own.
const MAX_OUTPUT_PAYLOADS = 8;
// A coder's name for each of the library's flush constants.
const ZLIB_FLUSHES = ["none", "sync", "sync", "full", "finish", "sync"];
const BROTLI_FLUSHES = ["none", "sync", "finish", "sync"];

function option(options, name, min, max, fallback) {
  return checkInteger(options[name] ?? fallback, `options.${name}`, min, max);
}

function flushOption(flushes, options, name, fallback) {
  return flushes[option(options, name, 0, flushes.length - 1, flushes.indexOf(fallback))];
}

function outputLimit(options) {
  const most = MAX_OUTPUT_PAYLOADS * host.limits.maxPayloadBytes;
  return Math.min(option(options, "maxOutputLength", 1, Number.MAX_SAFE_INTEGER, most), most);
}

function readAll(coder, flush, limit) {
  const chunks = [];
  for (let chunk, size = 0; (chunk = coder.read(flush)) !== null; chunks.push(chunk)) {
    if ((size += chunk.length) <= limit) continue;
    throw nodeError(RangeError, "ERR_BUFFER_TOO_LARGE", `Cannot create a Buffer larger than ${limit} bytes`);
  }
  return concat(chunks);
}

function allAtOnce(coder, flushes, options) {
  const [limit, flush] = [outputLimit(options), flushOption(flushes, options, "finishFlush", "finish")];
  return (input) => {
    coder.write(input);
    return readAll(coder, flush, limit);
  };
}

function format(wrapping, options) {
  const { dictionary } = options;
  return [
    wrapping,
    option(options, "windowBits", 8, 15, constants.Z_DEFAULT_WINDOWBITS),
    dictionary === undefined ? null : new Uint8Array(checkBinary(dictionary, "options.dictionary")),
  ];
}

const effort = (options) => [
  option(options, "level", -1, 9, constants.Z_DEFAULT_LEVEL),
  option(options, "memLevel", 1, 9, constants.Z_DEFAULT_MEMLEVEL),
  option(options, "strategy", 0, 4, constants.Z_DEFAULT_STRATEGY),
];

const finishes = (options) => flushOption(ZLIB_FLUSHES, options, "finishFlush", "finish") === "finish";

function deflating(wrapping) {
  function open(options) {
    const settings = [...format(wrapping, options), ...effort(options)];
    const retune = (changes) => settings.splice(-3, 3, ...effort({ ...options, ...changes }));
    return Object.assign(deflater(settings), { retune });
  }
  function prepare(options) {
    if (!finishes(options)) return allAtOnce(open(options), ZLIB_FLUSHES, options);
    const settings = [...format(wrapping, options), outputLimit(options), ...effort(options)];
    return (input) => native("compression.compress", input, ...settings);
  }
  return { flushes: ZLIB_FLUSHES, open, prepare };
}

function inflating(wrapping) {
  // No window size means the largest.
  const formatOf = (options) =>
    format(wrapping, options.windowBits === 0 ? { ...options, windowBits: 15 } : options);
  function prepare(options) {
    const settings = [...formatOf(options), outputLimit(options), !finishes(options)];
    return (input) => native("compression.decompress", input, ...settings);
  }
  return { flushes: ZLIB_FLUSHES, open: (options) => new Inflater(formatOf(options)), prepare };
}

function brotliParams({ params }) {
  return Object.entries(params ?? {}).map(([key, value]) => {
    if (!/^[0-8]$/.test(key)) {
      throw nodeError(RangeError, "ERR_BROTLI_INVALID_PARAM", `${key} is not a valid Brotli parameter`);
    }
    if (Number(key) === constants.BROTLI_PARAM_LARGE_WINDOW && value)
      throw unsupported("Brotli's large window");
    const number = typeof value === "boolean" ? Number(value) : value;
    return [Number(key), checkInteger(number, "options.params[key]", 0, 2 ** 32 - 1)];
  });
}

const brotli = (open) => ({
  flushes: BROTLI_FLUSHES,
  open,
  prepare: (options) => allAtOnce(open(options, Infinity), BROTLI_FLUSHES, options),
});

const CODECS = {
  Deflate: deflating("zlib"),
  DeflateRaw: deflating("raw"),
  Gzip: deflating("gzip"),
  Inflate: inflating("zlib"),
  InflateRaw: inflating("raw"),
  Gunzip: inflating("gzip"),
  Unzip: inflating("auto"),
  BrotliCompress: brotli((options, pieceBytes) => brotliEncoder(brotliParams(options), pieceBytes)),
  BrotliDecompress: brotli(() => new BrotliDecoder()),
};

module.exports = { CODECS, option, flushOption, readAll };
