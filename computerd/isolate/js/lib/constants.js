// node:constants, the old flat form of os.constants and fs.constants.

const { dlopen, errno, priority, signals } = require("os/constants");

module.exports = { ...dlopen, ...errno, ...priority, ...signals, ...require("fs/constants") };
