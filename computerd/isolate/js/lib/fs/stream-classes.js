// ReadStream and WriteStream. Packages such as graceful-fs derive from them as they load, and most never make
// one. So these begin empty, and fs/streams fills them in when the first is made.

function ReadStream(path, options) {
  if (!(this instanceof ReadStream)) return new ReadStream(path, options);
  return require("fs/streams").initializeReader(this, path, options);
}

function WriteStream(path, options) {
  if (!(this instanceof WriteStream)) return new WriteStream(path, options);
  return require("fs/streams").initializeWriter(this, path, options);
}

module.exports = { ReadStream, WriteStream };
