// node:net. It can tell addresses apart, and has no sockets.

const { ADVICE, unsupportedMembers } = require("errors");

const OCTET = /^(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)$/;
const GROUP = /^[\da-f]{1,4}$/i;
const ZONE = /%[\da-z.:-]+$/i;
const GROUPS = 8;

function isIPv4(text) {
  const octets = `${text}`.split(".");
  return octets.length === 4 && octets.every((octet) => OCTET.test(octet));
}

function isIPv6(text) {
  const address = `${text}`.replace(ZONE, "");
  const tail = address.lastIndexOf(":") + 1;
  const halves = (isIPv4(address.slice(tail)) ? `${address.slice(0, tail)}0:0` : address).split("::");
  const groups = halves.flatMap((half) => (half === "" ? [] : half.split(":")));
  const isWhole =
    halves.length === 1 ? groups.length === GROUPS : halves.length === 2 && groups.length < GROUPS;
  return isWhole && groups.every((group) => GROUP.test(group));
}

module.exports = {
  getDefaultAutoSelectFamily: () => true,
  getDefaultAutoSelectFamilyAttemptTimeout: () => 250,
  isIP: (text) => (isIPv4(text) ? 4 : isIPv6(text) ? 6 : 0),
  isIPv4,
  isIPv6,
};
unsupportedMembers(module.exports, "net", ["Server", "createServer"], ADVICE.servers);
unsupportedMembers(module.exports, "net", ["BlockList", "SocketAddress"], "use a package such as ipaddr.js");
const SOCKETS = `Socket Stream connect createConnection setDefaultAutoSelectFamily
  setDefaultAutoSelectFamilyAttemptTimeout`.split(/\s+/);
unsupportedMembers(module.exports, "net", SOCKETS, ADVICE.sockets);
