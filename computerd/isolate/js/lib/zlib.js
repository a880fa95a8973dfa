// node:zlib's one-shot functions. Streams and Brotli throw.

const { Buffer, kMaxLength } = require("buffer");
const { checkInteger, checkBinary, checkData } = require("buffer/checks");
const { expectType, unsupported, unsupportedMembers } = require("errors");

const constants = Object.freeze({
  ...{ Z_NO_FLUSH: 0, Z_PARTIAL_FLUSH: 1, Z_SYNC_FLUSH: 2, Z_FULL_FLUSH: 3, Z_FINISH: 4, Z_BLOCK: 5 },
  ...{ Z_OK: 0, Z_STREAM_END: 1, Z_NEED_DICT: 2, Z_STREAM_ERROR: -2, Z_DATA_ERROR: -3, Z_BUF_ERROR: -5 },
  ...{ Z_NO_COMPRESSION: 0, Z_BEST_SPEED: 1, Z_BEST_COMPRESSION: 9, Z_DEFAULT_COMPRESSION: -1 },
  ...{ Z_DEFAULT_STRATEGY: 0, Z_FILTERED: 1, Z_HUFFMAN_ONLY: 2, Z_RLE: 3, Z_FIXED: 4 },
  ...{ Z_MIN_WINDOWBITS: 8, Z_MAX_WINDOWBITS: 15, Z_DEFAULT_WINDOWBITS: 15 },
  ...{ Z_MIN_MEMLEVEL: 1, Z_MAX_MEMLEVEL: 9, Z_DEFAULT_MEMLEVEL: 8 },
  ...{ Z_MIN_LEVEL: -1, Z_MAX_LEVEL: 9, Z_DEFAULT_LEVEL: -1 },
});

// Output is built outside the heap, so it needs a bound of its own.
const MAX_OUTPUT_PAYLOADS = 8;

function option(options, name, min, max, fallback) {
  return checkInteger(options[name] ?? fallback, `options.${name}`, min, max);
}

const finishes = (options) => option(options, "finishFlush", 0, 5, constants.Z_FINISH) === constants.Z_FINISH;

function compressSettings(options) {
  if (!finishes(options)) throw unsupported("zlib's finishFlush option for compressing");
  return [
    option(options, "level", -1, 9, constants.Z_DEFAULT_LEVEL),
    option(options, "memLevel", 1, 9, constants.Z_DEFAULT_MEMLEVEL),
    option(options, "strategy", 0, 4, constants.Z_DEFAULT_STRATEGY),
  ];
}

/** Check the arguments, and return the work to do. */
function prepare(direction, wrapping, input, options) {
  options ??= {};
  if (options.info) throw unsupported("zlib's info option");
  const compressing = direction === "compress";
  const largestWindow = !compressing && options.windowBits === 0;
  const args = [
    checkData(input, "buffer"),
    wrapping,
    largestWindow ? 15 : option(options, "windowBits", 8, 15, constants.Z_DEFAULT_WINDOWBITS),
    options.dictionary === undefined ? null : checkBinary(options.dictionary, "options.dictionary"),
    Math.min(
      option(options, "maxOutputLength", 1, Number.MAX_SAFE_INTEGER, kMaxLength),
      MAX_OUTPUT_PAYLOADS * host.limits.maxPayloadBytes,
    ),
    ...(compressing ? compressSettings(options) : [!finishes(options)]),
  ];
  return () => {
    try {
      return Buffer.from(host.native(`compression.${direction}`, ...args).buffer);
    } catch (error) {
      if (Object.hasOwn(constants, error.code)) error.errno = constants[error.code];
      throw error;
    }
  };
}

function define(name, direction, wrapping) {
  exports[`${name}Sync`] = (input, options) => prepare(direction, wrapping, input, options)();
  exports[name] = (input, options, callback) => {
    if (typeof options === "function") [options, callback] = [undefined, options];
    expectType("callback", "function", callback);
    const work = prepare(direction, wrapping, input, options);
    queueMicrotask(() => {
      let output;
      try {
        output = work();
      } catch (error) {
        callback(error);
        return;
      }
      callback(null, output);
    });
  };
}

define("deflate", "compress", "zlib");
define("deflateRaw", "compress", "raw");
define("gzip", "compress", "gzip");
define("inflate", "decompress", "zlib");
define("inflateRaw", "decompress", "raw");
define("gunzip", "decompress", "gzip");
define("unzip", "decompress", "auto");

exports.constants = constants;
exports.crc32 = (data, value = 0) =>
  host.native("compression.crc32", checkData(data, "data"), checkInteger(value, "value", 0, 2 ** 32 - 1));

const STREAMS = ["Deflate", "DeflateRaw", "Gzip", "Inflate", "InflateRaw", "Gunzip", "Unzip"];
unsupportedMembers(exports, "zlib", [
  ...[...STREAMS, "BrotliCompress", "BrotliDecompress"].flatMap((name) => [name, `create${name}`]),
  ...["brotliCompress", "brotliDecompress", "zstdCompress", "zstdDecompress"].flatMap((name) => [
    name,
    `${name}Sync`,
  ]),
]);
