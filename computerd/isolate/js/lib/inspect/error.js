// An error prints as its stack, then whatever properties the stack does not already tell.

const { isObject, lookUp } = require("inspect/reflect");
const { label } = require("inspect/shapes");

const FRAME = "\n    at ";
const MAX_SEARCHED_LENGTH = 1_000_000; // searching a text copies it

function textProperty(chain, key, otherwise) {
  const value = lookUp(chain, key);
  if (typeof value === "string") return value;
  return value === undefined || isObject(value) ? otherwise : String(value);
}

// A subclass that sets no name still has "Error" at the top of its stack; show its class there.
function withClassName(stack, name, identity) {
  const className = label(identity, "Error").trimEnd();
  const opensWithName = stack.startsWith(name) && [":", "\n", undefined].includes(stack[name.length]);
  if (!name.endsWith("Error") || !opensWithName || className === name) return stack;
  return (className.includes(name) ? className : `${className} [${name}]`) + stack.slice(name.length);
}

// The engine heads a stack when the error is made, before `this.name = ...` or a longer message is set.
function withHeading(stack, heading, message, isAssigned) {
  if (stack.startsWith(heading) || (isAssigned && !stack.startsWith(`Error: ${message}\n`))) return stack;
  const frames = stack.indexOf(FRAME, stack.startsWith(`Error: ${message}`) ? message.length : 0);
  return frames < 0 ? heading : heading + stack.slice(frames);
}

function otherKeys(printer, error, isRepetition) {
  const keys = printer.keysOf(error).filter((key) => printer.options.showHidden || !isRepetition(key));
  for (const key of ["cause", "errors"]) {
    if (Object.hasOwn(error, key) && !keys.includes(key)) keys.push(key);
  }
  return keys;
}

function describeError(printer, error, identity) {
  const { chain } = identity;
  const name = textProperty(chain, "name", "Error");
  const message = textProperty(chain, "message", "");
  const heading = name && message ? name + ": " + message : name + message;
  const stored = textProperty(chain, "stack", "");
  if (Math.max(heading.length, stored.length) > MAX_SEARCHED_LENGTH) {
    const text = stored.length < heading.length ? heading : stored;
    return { text, keys: otherKeys(printer, error, (key) => key === "stack") };
  }
  const isBehindGetter = lookUp(chain, "name") === undefined || lookUp(chain, "message") === undefined;
  const isAssigned = Object.getOwnPropertyDescriptor(error, "stack")?.value !== undefined;
  const repaired = isBehindGetter ? stored : withHeading(stored, heading, message, isAssigned);
  const stack = repaired || heading;

  const told = { __proto__: null, name, message, stack: stored };
  const isRepetition = (key) =>
    key in told && lookUp(chain, key) === told[key] && (key === "stack" || stack.includes(told[key]));
  const keys = otherKeys(printer, error, isRepetition);

  const text = withClassName(stack, name, identity).trimEnd();
  const messageEnd = Math.max(text.indexOf(message), 0) + message.length;
  return { text: text.includes(FRAME, messageEnd) ? text : `[${text}]`, keys };
}

module.exports = { describeError };
