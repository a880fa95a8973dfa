// util.parseEnv: the text of a .env file.

const { expectType } = require("errors");

// A quoted value may span lines. Any other ends at a comment.
const ASSIGNMENT = /^[ \t]*(?:export +)?([^\s#=]+)[ \t]*=[ \t]*(?:"([^"]*)"|'([^']*)'|`([^`]*)`|([^#\n]*))/gm;

function parseEnv(text) {
  expectType("content", "string", text);
  const found = text.replaceAll("\r", "").matchAll(ASSIGNMENT);
  return Object.fromEntries(
    found.map(([, name, double, single, backtick, bare]) => [
      name,
      double?.replaceAll("\\n", "\n") ?? single ?? backtick ?? bare.trim(),
    ]),
  );
}

module.exports = { parseEnv };
