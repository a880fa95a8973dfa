// readdir and glob.

const errors = require("errors");
const { toPath, toOptions, encodeName } = require("fs/arguments");

// `path` is from the directory `root`, or absolute.
function toDirent(root, [path, type], options = {}) {
  const cut = path.lastIndexOf("/");
  let parentPath = root;
  if (cut >= 0) parentPath = require("path").join(path[0] === "/" ? "/" : root, path.slice(0, cut));
  return new (require("fs/stats").Dirent)(encodeName(path.slice(cut + 1), options), type, parentPath);
}

function toPatterns(value, name) {
  const patterns = Array.isArray(value) ? [...value] : [value];
  for (const pattern of patterns) errors.expectType(name, "string", pattern);
  return patterns.map((pattern) => toPath(pattern, name));
}

// A match is dropped if `exclude` refuses it or a directory above it. Each is asked about once: as a
// Dirent, or else by name and, for a directory, by path too.
function withoutExcluded(matches, exclude, cwd, withFileTypes) {
  const { Directory } = require("fs/stats").TYPES;
  const verdicts = new Map();
  function refuses(path, type) {
    const name = path.slice(path.lastIndexOf("/") + 1);
    if (name === "" || name === "." || name === "..") return false;
    if (withFileTypes) return exclude(toDirent(cwd, [path, type]));
    return exclude(name) || (type === Directory && path !== name && exclude(path));
  }
  function isExcluded(path, type) {
    if (!verdicts.has(path)) {
      const cut = path.lastIndexOf("/");
      verdicts.set(path, (cut > 0 && isExcluded(path.slice(0, cut), Directory)) || refuses(path, type));
    }
    return verdicts.get(path);
  }
  return matches.filter(([path, type]) => !isExcluded(path, type));
}

module.exports = {
  *readdir(path, given) {
    const options = toOptions(given);
    const root = toPath(path);
    const entries = yield ["readdir", root, Boolean(options.recursive), Boolean(options.withFileTypes)];
    return entries.map((entry) =>
      options.withFileTypes ? toDirent(root, entry, options) : encodeName(entry, options),
    );
  },

  *glob(pattern, options = {}) {
    errors.expectType("options", "object", options);
    const { exclude = [], withFileTypes = false } = options;
    const byFunction = typeof exclude === "function";
    if (!byFunction && !Array.isArray(exclude)) {
      throw errors.invalidArgType("options.exclude", ["function", "string[]"], exclude);
    }
    const cwd = toPath(options.cwd ?? ".", "options.cwd") || ".";
    const excluded = byFunction ? [] : toPatterns(exclude, "options.exclude");
    const typed = byFunction || Boolean(withFileTypes);
    const found = yield ["glob", toPatterns(pattern, "patterns"), cwd, excluded, typed];
    if (!typed) return found;
    const matches = byFunction ? withoutExcluded(found, exclude, cwd, withFileTypes) : found;
    return matches.map((match) => (withFileTypes ? toDirent(cwd, match) : match[0]));
  },
};
