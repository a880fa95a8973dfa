// node:url, without the legacy parser.

const { nodeError, invalidArgType, expectType, unsupported, unsupportedMembers } = require("errors");
const { URLSearchParams, toText } = require("url/search-params");
const { URL } = require("url/url");

function fileURLToPath(url) {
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

function pathToFileURL(path) {
  expectType("path", "string", path);
  const absolute = require("path").resolve(path);
  const slash = path.endsWith("/") && absolute !== "/" ? "/" : "";
  const escaped = encodeURI(toText(absolute))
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
  if (!(url instanceof URL)) throw unsupported("url.format of anything but a URL");
  const copy = new URL(url);
  if (!auth) copy.username = copy.password = "";
  if (!fragment) copy.hash = "";
  if (!search) copy.search = "";
  if (!unicode || copy.hostname === "") return copy.href;
  const start = copy.href.indexOf(copy.username || copy.password ? "@" : "//");
  const rest = copy.href.slice(start).replace(copy.hostname, () => domainToUnicode(copy.hostname));
  return copy.href.slice(0, start) + rest;
}

module.exports = {
  URL,
  URLSearchParams,
  fileURLToPath,
  pathToFileURL,
  domainToASCII,
  domainToUnicode,
  format,
};
unsupportedMembers(module.exports, "url", ["parse", "resolve", "resolveObject", "Url", "urlToHttpOptions"]);
