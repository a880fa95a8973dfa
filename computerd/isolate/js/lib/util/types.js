// node:util/types. Answers come from the engine's class of an object, so nothing can pose as another.

const { BOXES, isObject, isTypedArrayClass, peek } = require("inspect/reflect");

const classOf = (value) => (isObject(value) ? host.classOf(value) : "");

function isOneOf(...classNames) {
  return (value) => classNames.includes(classOf(value));
}

// The engine gives a namespace no class name of its own, but nothing else has a sealed tag and no prototype.
function isModuleNamespaceObject(value) {
  if (!isObject(value) || classOf(value) === "Proxy" || Object.getPrototypeOf(value) !== null) return false;
  return !Object.isExtensible(value) && peek(value, Symbol.toStringTag) === "Module";
}

module.exports = {
  isAnyArrayBuffer: isOneOf("ArrayBuffer", "SharedArrayBuffer"),
  isArgumentsObject: isOneOf("Arguments"),
  isArrayBufferView: ArrayBuffer.isView,
  isAsyncFunction: isOneOf("AsyncFunction", "AsyncGeneratorFunction"),
  isBoxedPrimitive: isOneOf(...Object.keys(BOXES)),
  isGeneratorFunction: isOneOf("GeneratorFunction", "AsyncGeneratorFunction"),
  isGeneratorObject: isOneOf("Generator", "AsyncGenerator"),
  isMapIterator: isOneOf("Map Iterator"),
  isModuleNamespaceObject,
  isNativeError: isOneOf("Error"),
  isSetIterator: isOneOf("Set Iterator"),
  isTypedArray: (value) => isTypedArrayClass(classOf(value)),
  isCryptoKey: (value) => require("crypto/web-keys").isCryptoKey(value),
  isKeyObject: (value) => require("crypto/keys").isKeyObject(value),
  isExternal: isOneOf(), // the guest has no way to make one
};

const BY_CLASS_NAME = `Date Map Set WeakMap WeakSet Promise Proxy RegExp
  ArrayBuffer SharedArrayBuffer DataView
  Int8Array Int16Array Int32Array Uint8Array Uint8ClampedArray Uint16Array Uint32Array
  Float16Array Float32Array Float64Array BigInt64Array BigUint64Array`;
for (const name of BY_CLASS_NAME.split(/\s+/)) module.exports[`is${name}`] = isOneOf(name);
for (const name of Object.keys(BOXES)) module.exports[`is${name}Object`] = isOneOf(name);
