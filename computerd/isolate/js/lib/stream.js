// node:stream, only so that a package which extends its classes can load. Making a stream throws.

const { unsupportedMembers } = require("errors");

const { Stream } = unsupportedMembers({}, "stream", ["Stream"]);

module.exports = unsupportedMembers(Object.assign(Stream, { Stream }), "stream", [
  ...["Duplex", "PassThrough", "Readable", "Transform", "Writable"],
  ...["addAbortSignal", "compose", "finished", "pipeline"],
]);
unsupportedMembers(Stream.Readable, "stream.Readable", ["from", "fromWeb", "toWeb"]);
