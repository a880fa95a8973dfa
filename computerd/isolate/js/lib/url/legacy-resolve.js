// What url.resolve makes of two parsed URLs. Unlike `new URL`, it takes a base that is itself relative.

const needsSlashes = (protocol) => /^(https?|wss?|ftp|gopher|file):$/.test(protocol);
const isRooted = (url) => url.pathname?.startsWith("/") ?? false;
const segmentsOf = (url) => (url.pathname ? url.pathname.split("/") : []);
const joined = (from, to) => (to.length > 0 ? [...from.slice(0, -1), ...to] : from);
const authorityOf = ({ auth, host, hostname, port }) => ({ auth, host, hostname, port });

/** A ".." with nothing left to undo stays, unless `hasTop`. */
function withoutDots(segments, hasTop) {
  const kept = [];
  let above = 0;
  for (const segment of segments) {
    if (segment === "..") above += kept.pop() === undefined ? 1 : 0;
    else if (segment !== ".") kept.push(segment);
  }
  return hasTop ? kept : Array(above).fill("..").concat(kept);
}

function endsAsFolder(segments, hasHost) {
  const last = segments.at(-1);
  return last === "" || ((last === "." || last === "..") && (hasHost || segments.length > 1));
}

function tidied(segments, hasHost, rooted, hasTop = rooted) {
  const kept = withoutDots(segments, hasTop);
  if (rooted && kept[0] !== "") kept.unshift("");
  if (endsAsFolder(segments, hasHost) && !kept.join("/").endsWith("/")) kept.push("");
  return kept;
}

function inOtherProtocol(base, relative) {
  if (!needsSlashes(relative.protocol)) return relative;
  const slashes = base.slashes || relative.slashes;
  if (relative.host || relative.protocol === "file:")
    return { ...relative, host: relative.host ?? "", slashes };
  // As in "https:example.com/a", whose first segment is taken as the host.
  const [host = "", ...rest] = (relative.pathname ?? "").replace(/^\/+/, "").split("/");
  return { ...relative, slashes, host, hostname: host, pathname: withRoot(rest.join("/")) };
}

const withRoot = (path) => (path.startsWith("/") ? path : `/${path}`);

/** In a protocol such as mailto: or s3:, the host is the first segment of the path, and ".." can remove it. */
function withHostAsSegment(base, relative, result) {
  const spread = (url) => {
    const segments = segmentsOf(url);
    return url.host ? [url.host, ...segments.slice(segments[0] === "" ? 1 : 0)] : segments;
  };
  const [from, to] = [spread(base), spread(relative)];
  const replaces = Boolean(relative.host) || isRooted(relative);
  const segments = replaces ? to : joined(from, to);
  const kept = tidied(segments, Boolean(base.host), to[0] === "" || from[0] === "", true);
  const first = kept[0] === "" ? "" : (kept.shift() ?? "");
  const inherited = relative.auth || (relative.host ? null : base.auth);
  const [auth, host] = first.indexOf("@") > 0 ? first.split("@") : [inherited, first];
  if (host && kept.length > 0) kept.unshift("");
  return { ...result, auth, host, hostname: host, port: null, pathname: kept.join("/") || null };
}

function resolveParts(base, relative) {
  if (relative.href === "") return { ...base, hash: null };
  if (relative.slashes && !relative.protocol) {
    const pathname = relative.pathname ?? (needsSlashes(base.protocol) && relative.hostname ? "/" : null);
    return { ...relative, protocol: base.protocol, pathname };
  }
  if (relative.protocol && relative.protocol !== base.protocol) return inOtherProtocol(base, relative);

  const { search, query } = relative.host || relative.pathname || relative.search ? relative : base;
  const result = { ...base, search, query, hash: relative.hash, slashes: base.slashes || relative.slashes };
  if (!relative.host && !relative.pathname && (relative.search || !base.pathname)) return result;
  if (base.protocol && !needsSlashes(base.protocol)) return withHostAsSegment(base, relative, result);

  const replaces = Boolean(relative.host) || isRooted(relative);
  if (replaces && relative.host !== null && relative.host !== base.host)
    Object.assign(result, authorityOf(relative));
  result.auth = relative.auth || result.auth;
  const segments = replaces ? segmentsOf(relative) : joined(segmentsOf(base), segmentsOf(relative));
  const hasHost = Boolean(result.host);
  const kept = segments.length > 0 ? tidied(segments, hasHost, replaces || isRooted(base) || hasHost) : [];
  return { ...result, pathname: kept.join("/") || null };
}

module.exports = { resolveParts, needsSlashes };
