// node:http. Its client needs the same grant as fetch, and there is no server.

const { ADVICE, unsupportedMembers } = require("errors");

const LAZY_MEMBERS = {
  ClientRequest: "http-client/request",
  IncomingMessage: "http-client/incoming",
  OutgoingMessage: "http-client/outgoing",
  validateHeaderName: "http-client/outgoing",
  validateHeaderValue: "http-client/outgoing",
};

const http = require("http-client/module").clientModule("http", require("http-client/agent").Agent);
Object.assign(http, require("http-client/names"), { maxHeaderSize: 16384 });
unsupportedMembers(http, "http", ["ServerResponse", "setMaxIdleHTTPParsers"], ADVICE.servers);

for (const [name, library] of Object.entries(LAZY_MEMBERS)) {
  Object.defineProperty(http, name, {
    configurable: true,
    enumerable: true,
    get: () => require(library)[name],
    set(value) {
      Object.defineProperty(http, name, { value, writable: true });
    },
  });
}

module.exports = http;
