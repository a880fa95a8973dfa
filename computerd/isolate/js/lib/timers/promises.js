// node:timers/promises

const { checkSignalOption } = require("checks");
const { abortError, expectType } = require("errors");

const { timers } = host;

function signalIn(options) {
  expectType("options", "object", options);
  const signal = checkSignalOption(options.signal);
  if (signal?.aborted) throw abortError(signal);
  return signal;
}

// `start(done)` begins the wait and returns the function that cancels it.
function wait(start, value, options) {
  return new Promise((resolve, reject) => {
    const signal = signalIn(options);
    const abort = () => {
      cancel();
      reject(abortError(signal));
    };
    const cancel = start(() => {
      signal?.removeEventListener("abort", abort);
      resolve(value);
    });
    signal?.addEventListener("abort", abort, { once: true });
  });
}

function setTimeout(delay, value, options = {}) {
  const start = (done) => timers.clearTimeout.bind(undefined, timers.setTimeout(done, delay));
  return wait(start, value, options);
}

function setImmediate(value, options = {}) {
  const start = (done) => timers.clearImmediate.bind(undefined, timers.setImmediate(done));
  return wait(start, value, options);
}

// Ticks that pass while the consumer is busy are delivered late, not lost.
async function* setInterval(delay, value, options = {}) {
  signalIn(options);
  let ticks = 0;
  let wake = null;
  const timer = timers.setInterval(() => {
    ticks++;
    wake?.();
  }, delay);
  const stop = () => timers.clearInterval(timer);
  const untilTick = (done) => {
    wake = done;
    return stop;
  };
  options.signal?.addEventListener("abort", stop, { once: true });
  try {
    for (; ; ticks--) {
      if (ticks === 0) await wait(untilTick, undefined, options);
      yield value;
    }
  } finally {
    stop();
    options.signal?.removeEventListener("abort", stop);
  }
}

const scheduler = {
  wait: (delay, options) => setTimeout(delay, undefined, options),
  yield: () => setImmediate(),
};

module.exports = { scheduler, setImmediate, setInterval, setTimeout };
