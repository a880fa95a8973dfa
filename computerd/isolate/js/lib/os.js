// node:os. It describes the guest, and shows nothing of the host.

const { unsupportedMembers } = require("errors");

const process = () => require("process");

module.exports = unsupportedMembers(
  {
    EOL: "\n",
    arch: () => process().arch,
    availableParallelism: () => 1,
    endianness: () => "LE",
    homedir: () => "/workspace",
    platform: () => process().platform,
    tmpdir: () => "/tmp",
    type: () => "Linux",
  },
  "os",
  [
    ...["cpus", "freemem", "getPriority", "hostname", "loadavg", "machine", "networkInterfaces", "release"],
    ...["setPriority", "totalmem", "uptime", "userInfo", "version"],
  ],
);
