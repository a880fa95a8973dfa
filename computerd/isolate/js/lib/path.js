// node:path, by POSIX's rules.

const { expectType, unsupportedMembers } = require("errors");

const WORKING_DIRECTORY = "/workspace";

function checked(path, name = "path") {
  if (typeof path !== "string") expectType(name, "string", path);
  return path;
}

// The names left once "." and ".." are worked out. Only a relative path can climb above its start.
function segmentsOf(path) {
  const segments = [];
  for (const name of path.split("/")) {
    if (name === "" || name === ".") continue;
    if (name !== "..") segments.push(name);
    else if (segments.length > 0 && segments.at(-1) !== "..") segments.pop();
    else if (path[0] !== "/") segments.push(name);
  }
  return segments;
}

const isAbsolute = (path) => checked(path)[0] === "/";

function normalize(path) {
  const root = isAbsolute(path) ? "/" : "";
  const body = segmentsOf(path).join("/");
  if (body === "" && root !== "") return root;
  return root + (body || ".") + (path.endsWith("/") ? "/" : "");
}

function join(...paths) {
  return normalize(paths.filter((path) => checked(path) !== "").join("/"));
}

function resolve(...paths) {
  const start = paths.findLastIndex((path, i) => checked(path, `paths[${i}]`)[0] === "/");
  const parts = start < 0 ? [WORKING_DIRECTORY, ...paths] : paths.slice(start);
  return `/${segmentsOf(parts.join("/")).join("/")}`;
}

function relative(from, to) {
  const source = segmentsOf(resolve(checked(from, "from")));
  const target = segmentsOf(resolve(checked(to, "to")));
  let shared = 0;
  while (shared < source.length && source[shared] === target[shared]) shared++;
  return [...source.slice(shared).fill(".."), ...target.slice(shared)].join("/");
}

// The last name, and where it starts. Trailing slashes do not count.
function lastName(path) {
  let end = checked(path).length;
  while (end > 0 && path[end - 1] === "/") end--;
  const start = end === 0 ? 0 : path.lastIndexOf("/", end - 1) + 1;
  return { start, base: path.slice(start, end) };
}

function dirname(path) {
  const { start } = lastName(path);
  if (start <= 1) return isAbsolute(path) ? "/" : ".";
  return start === 2 && isAbsolute(path) ? "//" : path.slice(0, start - 1);
}

function basename(path, suffix = "") {
  const { base } = lastName(path);
  if (checked(suffix, "suffix") === path) return "";
  return base !== suffix && base.endsWith(suffix) ? base.slice(0, base.length - suffix.length) : base;
}

function extname(path) {
  const { base } = lastName(path);
  const dot = base.lastIndexOf(".");
  return dot <= 0 || base === ".." ? "" : base.slice(dot);
}

function parse(path) {
  const { start, base } = lastName(path);
  const root = isAbsolute(path) ? "/" : "";
  const ext = extname(base);
  const dir = start > 1 ? path.slice(0, start - 1) : root;
  return { root, dir, base, ext, name: base.slice(0, base.length - ext.length) };
}

function format(parts) {
  expectType("pathObject", "object", parts);
  const { root, name, ext } = parts;
  const dir = parts.dir || root;
  const base = parts.base || `${name || ""}${ext && ext[0] !== "." ? "." : ""}${ext || ""}`;
  if (!dir) return base;
  return dir === root ? `${dir}${base}` : `${dir}/${base}`;
}

module.exports = {
  basename,
  dirname,
  extname,
  format,
  isAbsolute,
  join,
  normalize,
  parse,
  relative,
  resolve,
  toNamespacedPath: (path) => path,
  sep: "/",
  delimiter: ":",
  get win32() {
    return require("path/win32");
  },
};
module.exports.posix = module.exports;
unsupportedMembers(module.exports, "path", ["matchesGlob"], "use a package such as minimatch");
