// `import { Row } from "./rows.ts"` is valid JavaScript, so it may reach a cell with Row an interface.
const { lookups } = require("loader/sources");

const TYPE = /\b(?:interface|type|namespace|as|declare(?:\s+(?:abstract|const))?\s+\w+)\s+([\p{ID_Continue}$]+)/gu;
const UNLISTED = /\bexport\s*(?:\*|type\s*[{*])/;

// Whether a name that the file does not export may be one of its types.
function mayHave(path, name) {
  const text = /\.[cm]?ts$/.test(path ?? "") ? (lookups.sourceOf(path) ?? "") : "";
  return text.matchAll(TYPE).some((found) => found[1] === name) || (/^[A-Z]/.test(name) && UNLISTED.test(text));
}

module.exports = { mayHave };
