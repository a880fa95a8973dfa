// node:path/win32, in terms of the POSIX functions: a path is a device, such as C: or \\server\share, and the rest.

const { expectType, unsupportedMembers } = require("errors");
const posix = require("path");

const DEVICE = /^(?:[a-z]:|[\\/]{2}[^\\/]+[\\/]+[^\\/]+)/i;

const forward = (path) => path.replaceAll("\\", "/");
const backward = (path) => path.replaceAll("/", "\\");

function split(path) {
  expectType("path", "string", path);
  const written = DEVICE.exec(path)?.[0] ?? "";
  const isShare = written.length > 2;
  const rest = forward(path.slice(written.length));
  const device = isShare ? `\\${written.replace(/[\\/]+/g, "\\")}` : written;
  return { written, device, isShare, rest: isShare ? rest || "/" : rest };
}

function normalize(path) {
  const { device, rest } = split(path);
  const normal = backward(posix.normalize(rest));
  // What was relative must not come to start with a drive.
  return device === "" && rest[0] !== "/" && /:(\\|$)|^[a-z]:/i.test(normal)
    ? `.\\${normal}`
    : device + normal;
}

function join(...paths) {
  paths.forEach(split);
  const given = paths.filter((path) => path !== "");
  const joined = given.join("\\");
  return normalize(/^[\\/]{2}[^\\/]/.test(given[0]) ? joined : joined.replace(/^[\\/]+/, "\\"));
}

function resolve(...paths) {
  const parts = paths.map(split);
  const device = parts.findLast((part) => part.device !== "")?.device ?? "";
  const onDevice = parts.filter(
    (part) => part.device === "" || part.device.toLowerCase() === device.toLowerCase(),
  );
  return device + backward(posix.resolve(...onDevice.map((part) => part.rest)));
}

function relative(from, to) {
  const [source, target] = [from, to].map((path) => split(resolve(path)));
  if (source.device.toLowerCase() !== target.device.toLowerCase()) return resolve(to);
  const [up, down] = [source, target].map(({ rest }) => rest.split("/").filter(Boolean));
  let shared = 0;
  while (shared < up.length && up[shared].toLowerCase() === down[shared]?.toLowerCase()) shared++;
  return [...up.slice(shared).fill(".."), ...down.slice(shared)].join("\\");
}

function parse(path) {
  const { written, rest } = split(path);
  const root = path.slice(0, written.length + (rest[0] === "/" ? 1 : 0));
  const { base, ext, name } = posix.parse(rest);
  const start = base === "" ? 0 : forward(path).lastIndexOf(base);
  return { root, dir: start > root.length ? path.slice(0, start - 1) : root, base, ext, name };
}

function format(parts) {
  expectType("pathObject", "object", parts);
  const base = posix.format({ base: parts.base, name: parts.name, ext: parts.ext });
  const dir = parts.dir || parts.root;
  return !dir || dir === parts.root ? `${dir || ""}${base}` : `${dir}\\${base}`;
}

function withoutDrive(path) {
  expectType("path", "string", path);
  return forward(path.replace(/^[a-z]:/i, ""));
}

function toNamespacedPath(path) {
  if (typeof path !== "string" || path === "") return path;
  const whole = resolve(path);
  const { device, isShare } = split(whole);
  if (device === "" || /^\\\\[?.]\\/.test(whole)) return whole;
  return isShare ? `\\\\?\\UNC${whole.slice(1)}` : `\\\\?\\${whole}`;
}

module.exports = {
  basename: (path, suffix) => posix.basename(withoutDrive(path), suffix),
  dirname: (path) => parse(path).dir || ".",
  extname: (path) => posix.extname(withoutDrive(path)),
  format,
  isAbsolute: (path) => split(path).rest[0] === "/",
  join,
  normalize,
  parse,
  relative,
  resolve,
  toNamespacedPath,
  sep: "\\",
  delimiter: ";",
  posix,
};
module.exports.win32 = module.exports;
unsupportedMembers(module.exports, "path.win32", ["matchesGlob"], "use a package such as minimatch");
