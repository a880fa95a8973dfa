// SharedArrayBuffer for imported files, many of which take it for granted when they check a type.
// There is no other thread to share with, so it is an ordinary buffer.

class SharedArrayBuffer extends ArrayBuffer {
  #byteLength = super.byteLength;

  // Packages tell the two kinds of buffer apart by whether this getter throws.
  get byteLength() {
    return this.#byteLength;
  }

  get growable() {
    return this.#byteLength < super.maxByteLength;
  }

  get [Symbol.toStringTag]() {
    return "SharedArrayBuffer";
  }
}

module.exports = { SharedArrayBuffer };
