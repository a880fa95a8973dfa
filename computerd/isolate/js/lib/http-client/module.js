// What node:http and node:https share. Streams load only once a request is made.

const { ADVICE, unsupportedMembers } = require("errors");

function clientModule(name, Agent) {
  function request(...args) {
    const [options, callback] = require("http-client/target").readArguments(args);
    const { ClientRequest } = require("http-client/request");
    return new ClientRequest({ ...options, _defaultAgent: members.globalAgent }, ...(callback ? [callback] : []));
  }
  const get = (...args) => request(...args).end();
  const members = { Agent, globalAgent: new Agent({ keepAlive: true }), request, get };
  return unsupportedMembers(members, name, ["Server", "createServer"], ADVICE.servers);
}

module.exports = { clientModule };
