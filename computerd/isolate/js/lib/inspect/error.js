// An error prints as its stack, then whatever properties the stack does not already tell.

const { isObject, lookUp } = require("inspect/reflect");
const { label } = require("inspect/shapes");

function textProperty(chain, key, otherwise) {
  const value = lookUp(chain, key);
  return value === undefined || isObject(value) ? otherwise : String(value);
}

// A subclass that sets no name still has "Error" at the top of its stack; show its class there.
function withClassName(stack, name, identity) {
  const className = label(identity, "Error").trimEnd();
  const opensWithName = stack.startsWith(name) && [":", "\n", undefined].includes(stack[name.length]);
  if (!name.endsWith("Error") || !opensWithName || className === name) return stack;
  return (className.includes(name) ? className : `${className} [${name}]`) + stack.slice(name.length);
}

function describeError(printer, error, identity) {
  const { chain } = identity;
  const name = textProperty(chain, "name", "Error");
  const message = textProperty(chain, "message", "");
  const stack = textProperty(chain, "stack", "") || [name, message].filter(Boolean).join(": ");

  const told = { __proto__: null, name, message, stack };
  const isRepetition = (key) => key in told && lookUp(chain, key) === told[key] && stack.includes(told[key]);
  const keys = printer.keysOf(error).filter((key) => printer.options.showHidden || !isRepetition(key));
  for (const key of ["cause", "errors"]) {
    if (Object.hasOwn(error, key) && !keys.includes(key)) keys.push(key);
  }

  const text = withClassName(stack, name, identity).trimEnd();
  const messageEnd = Math.max(text.indexOf(message), 0) + message.length;
  return { text: text.includes("\n    at", messageEnd) ? text : `[${text}]`, keys };
}

module.exports = { describeError };
