// `Function` and its kin, which work for the code of imported files and for no other.

const { evalScript } = require("core/module-table");
const { callingFile } = require("core/stacks");
const { madeBy, pathOf } = require("loader/sources");

const { toString } = Function.prototype;

// Undefined if the caller may not.
function make(keyword, parts, constructor) {
  const file = callingFile();
  const path = file && pathOf(file);
  if (path === undefined) return undefined;
  const texts = parts.map((part) => `${part}`);
  const body = texts.pop() ?? "";
  const source = `${keyword} anonymous(${texts.join(",")}\n) {\n${body}\n}`;
  const made = evalScript(`(\n${source})`, madeBy(path)); // stacks leave out the first line
  if (typeof made !== "function" || Reflect.apply(toString, made, []).length !== source.length) {
    throw new SyntaxError("Unexpected '}' in the body of a function");
  }
  const prototype = constructor?.prototype;
  return Object(prototype) === prototype ? Object.setPrototypeOf(made, prototype) : made;
}

module.exports = { make };
