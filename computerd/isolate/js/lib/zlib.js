// node:zlib. Its stream classes load when one is first used.

const { Buffer } = require("buffer");
const { checkData } = require("buffer/checks");
const { checkInteger } = require("checks");
const { expectType, unsupported, unsupportedMembers } = require("errors");
const { CODECS } = require("zlib/codecs");
const { constants, codes } = require("zlib/constants");

/** Check the arguments, and return the work to do. */
function prepare(codec, input, options) {
  if (options?.info) throw unsupported("zlib's info option");
  const bytes = checkData(input, "buffer");
  const convert = codec.prepare(options ?? {});
  return () => Buffer.from(convert(bytes).buffer);
}

function withCallback(codec, input, options, callback) {
  if (typeof options === "function") [options, callback] = [undefined, options];
  expectType("callback", "function", callback);
  const work = prepare(codec, input, options);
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
}

for (const [className, codec] of Object.entries(CODECS)) {
  const name = className[0].toLowerCase() + className.slice(1);
  const streamClass = () => require("zlib/streams")[className];
  exports[name] = (input, options, callback) => withCallback(codec, input, options, callback);
  exports[`${name}Sync`] = (input, options) => prepare(codec, input, options)();
  exports[`create${className}`] = (options) => new (streamClass())(options);
  Object.defineProperty(exports, className, { get: streamClass, configurable: true, enumerable: true });
}

exports.constants = constants;
exports.codes = Object.freeze({
  ...codes,
  ...Object.fromEntries(Object.entries(codes).map((pair) => pair.reverse())),
});
// Older packages read the constants from the module itself.
for (const [name, value] of Object.entries(constants)) {
  if (name.startsWith("Z_")) Object.defineProperty(exports, name, { value });
}
exports.crc32 = (data, value = 0) =>
  host.native("compression.crc32", checkData(data, "data"), checkInteger(value, "value", 0, 2 ** 32 - 1));

const ZSTANDARD = ["Compress", "Decompress"].flatMap((way) => [
  `zstd${way}`,
  `zstd${way}Sync`,
  `createZstd${way}`,
]);
unsupportedMembers(exports, "zlib", ZSTANDARD, "use gzip or Brotli, or a package such as fzstd");
