// node:stream/consumers: all that a stream or an async iterable gives, as one value.

const { Buffer } = require("buffer");

async function blob(stream) {
  const { Blob } = require("buffer/blob");
  return new Blob(await Array.fromAsync(stream));
}

const arrayBuffer = async (stream) => (await blob(stream)).arrayBuffer();
const buffer = async (stream) => Buffer.from(await arrayBuffer(stream));

async function text(stream) {
  const decoder = new (require("encoding").TextDecoder)();
  const pieces = [];
  for await (const chunk of stream) {
    pieces.push(typeof chunk === "string" ? chunk : decoder.decode(chunk, { stream: true }));
  }
  return pieces.join("") + decoder.decode();
}

const json = async (stream) => JSON.parse(await text(stream));

module.exports = { arrayBuffer, blob, buffer, json, text };
