// node:url

const { nodeError, invalidArgType, expectType, unsupported } = require("errors");
const legacy = require("url/legacy");
const { URLSearchParams } = require("url/search-params");
const { URL } = require("url/url");

function refuseWindows(options) {
  if (options?.windows) throw unsupported("The windows option of file URLs");
}

function fileURLToPath(url, options) {
  refuseWindows(options);
  if (typeof url === "string") url = new URL(url);
  if (!(url instanceof URL)) throw invalidArgType("path", ["string", "URL"], url);
  if (url.protocol !== "file:")
    throw nodeError(TypeError, "ERR_INVALID_URL_SCHEME", "The URL must be of scheme file");
  if (url.hostname !== "") {
    throw nodeError(
      TypeError,
      "ERR_INVALID_FILE_URL_HOST",
      'File URL host must be "localhost" or empty on linux',
    );
  }
  if (/%2f/i.test(url.pathname)) {
    throw nodeError(
      TypeError,
      "ERR_INVALID_FILE_URL_PATH",
      "File URL path must not include encoded / characters",
    );
  }
  return decodeURIComponent(url.pathname);
}

function pathToFileURL(path, options) {
  refuseWindows(options);
  expectType("path", "string", path);
  const absolute = require("path").resolve(path);
  const slash = path.endsWith("/") && absolute !== "/" ? "/" : "";
  const escaped = encodeURI(absolute.toWellFormed())
    .replaceAll("?", "%3F")
    .replaceAll("#", "%23")
    .replaceAll("~", "%7E");
  return new URL(`file://${escaped}${slash}`);
}

function domainToASCII(domain) {
  return URL.parse(`http://${domain}`)?.hostname ?? "";
}

function domainToUnicode(domain) {
  return host.native("url.domainToUnicode", domainToASCII(domain));
}

function format(url, { auth = true, fragment = true, search = true, unicode = false } = {}) {
  if (!(url instanceof URL)) return legacy.format(url);
  const copy = new URL(url);
  if (!auth) copy.username = copy.password = "";
  if (!fragment) copy.hash = "";
  if (!search) copy.search = "";
  if (!unicode || copy.hostname === "") return copy.href;
  const start = copy.href.indexOf(copy.username || copy.password ? "@" : "//");
  const rest = copy.href.slice(start).replace(copy.hostname, () => domainToUnicode(copy.hostname));
  return copy.href.slice(0, start) + rest;
}

function urlToHttpOptions(url) {
  const { protocol, hostname, hash, search, pathname, href, port, username, password } = url;
  const options = { __proto__: null, protocol, hostname: hostname.replace(/^\[(.*)\]$/, "$1"), hash, search };
  Object.assign(options, { pathname, path: pathname + search, href });
  if (port !== "") options.port = Number(port);
  if (username || password) options.auth = `${decodeURIComponent(username)}:${decodeURIComponent(password)}`;
  return options;
}

module.exports = {
  ...legacy,
  urlToHttpOptions,
  URL,
  URLSearchParams,
  fileURLToPath,
  pathToFileURL,
  domainToASCII,
  domainToUnicode,
  format,
};
