module.exports = require("readable-stream/lib/ours/browser");
