// A `Value` in its packed form, which is MessagePack. Its other form is a list of structs with text in them,
// which capnp-es 0.0.17 fails to copy into a reply once the text is long.

import { decode, encode, ExtensionCodec } from "@msgpack/msgpack";
import type { Value } from "./build/computer.js";

const extensionCodec = new ExtensionCodec();
const unpack = <T>(data: Uint8Array) => decode(data, { extensionCodec }) as T;

function bigint(hex: string): bigint {
  return hex.startsWith("-") ? -BigInt(`0x${hex.slice(1)}`) : BigInt(`0x${hex}`);
}

function map(flat: unknown[]): Map<unknown, unknown> {
  return new Map(Array.from({ length: flat.length / 2 }, (_, at) => [flat[2 * at], flat[2 * at + 1]]));
}

// By the numbers that the schema gives them. Only the daemon sends these.
const EXTENSIONS: ((data: Uint8Array) => unknown)[] = [
  () => undefined,
  (data) => new Date(unpack<number>(data)),
  (data) => bigint(new TextDecoder().decode(data)),
  (data) => map(unpack(data)),
  (data) => new Set(unpack<unknown[]>(data)),
];
EXTENSIONS.forEach((read, type) => extensionCodec.register({ type, encode: () => null, decode: read }));

export function read(value: Value): unknown {
  return unpack(value.packed.toUint8Array());
}

export function write(target: Value, plain: unknown): void {
  const packed = encode(plain, { ignoreUndefined: true });
  target._initPacked(packed.length).copyBuffer(packed);
}
