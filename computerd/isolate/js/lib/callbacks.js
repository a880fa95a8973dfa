// Calling the user's callbacks and listeners.

// A throw is logged, as one in a timer is. It neither stops the caller nor rejects a promise that nobody holds.
function deliver(callback, ...args) {
  try {
    callback(...args);
  } catch (error) {
    host.reportUncaught(error);
  }
}

module.exports = { deliver };
