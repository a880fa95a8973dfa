// node:os. It describes the guest, as a machine with one processor and no network, and shows nothing of the host.

const { unsupportedMembers } = require("errors");

const HOME = "/workspace";
const NAME = "computerd";

const process = () => require("process");

module.exports = {
  EOL: "\n",
  arch: () => process().arch,
  availableParallelism: () => 1,
  constants: require("os/constants"),
  cpus: () => [{ model: NAME, speed: 0, times: { user: 0, nice: 0, sys: 0, idle: 0, irq: 0 } }],
  devNull: "/dev/null",
  endianness: () => "LE",
  getPriority: () => 0,
  homedir: () => HOME,
  hostname: () => NAME,
  loadavg: () => [0, 0, 0],
  machine: () => "x86_64",
  networkInterfaces: () => ({}),
  platform: () => process().platform,
  release: () => `0.0.0-${NAME}`,
  tmpdir: () => "/tmp",
  type: () => "Linux",
  uptime: () => process().uptime(),
  userInfo(options) {
    const [username, homedir] = [NAME, HOME].map((text) => require("fs/arguments").encodeName(text, options ?? {}));
    return { uid: -1, gid: -1, username, homedir, shell: null };
  },
  version: () => NAME,
};
const advice = "code cannot see or change the machine; a host module (ws:NAME) can";
unsupportedMembers(module.exports, "os", ["freemem", "setPriority", "totalmem"], advice);
