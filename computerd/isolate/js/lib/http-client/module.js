// What node:http and node:https share. Streams load only once a request is made.

const { ADVICE, unsupportedMembers } = require("errors");

function clientModule(name, Agent) {
  function request(...args) {
    const [options, callback] = require("http-client/target").readArguments(args);
    const { ClientRequest } = require("http-client/request");
    return new ClientRequest({ ...options, _defaultAgent: globalAgent }, ...(callback ? [callback] : []));
  }
  const globalAgent = new Agent({ keepAlive: true });
  const members = { Agent, globalAgent, request, get: (...args) => request(...args).end() };
  return unsupportedMembers(members, name, ["Server", "createServer"], ADVICE.servers);
}

module.exports = { clientModule };
