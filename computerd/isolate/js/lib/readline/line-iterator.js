// `for await` over an Interface. It takes lines a chunk's worth at a time, since an event for each is slow.

const MAX_BACKLOG = 128 * 1024; // characters. Beyond it the input is paused

// Returns the iterator, and the function that feeds it.
function iterateLines(source) {
  let lines = [];
  let next = 0;
  let backlog = [];
  let backlogLength = 0;
  let hasPaused = false;
  let ending = null; // { error } after a failure, {} after a close
  const waiting = [];

  function refill() {
    lines = backlog.length === 1 ? backlog[0] : backlog.flat();
    backlog = [];
    next = backlogLength = 0;
  }

  function serve() {
    while (waiting.length > 0) {
      if (next === lines.length) refill();
      if (next < lines.length) waiting.shift().resolve({ value: lines[next++], done: false });
      else if (ending === null) break;
      else if ("error" in ending) {
        waiting.shift().reject(ending.error);
        ending = {};
      } else waiting.shift().resolve({ value: undefined, done: true });
    }
    if (hasPaused && waiting.length > 0) {
      hasPaused = false;
      source.resume();
    }
  }

  function feed(more, length) {
    if (ending !== null) return;
    backlog.push(more);
    backlogLength += length;
    serve();
    if (backlogLength > MAX_BACKLOG) {
      hasPaused = true;
      source.pause();
    }
  }

  const onError = (error) => end({ error });
  function end(how) {
    source.off("error", onError);
    ending ??= how;
    serve();
  }
  source.on("error", onError).once("close", () => end({}));

  const iterator = {
    next() {
      if (next < lines.length) return Promise.resolve({ value: lines[next++], done: false });
      const request = Promise.withResolvers();
      waiting.push(request);
      serve();
      return request.promise;
    },
    // Closing stops the input, which would otherwise keep the cell open until all of it had been read.
    async return(value) {
      [lines, backlog, next] = [[], [], 0];
      source.close();
      return { value, done: true };
    },
    [Symbol.asyncIterator]: () => iterator,
  };
  return { iterator, feed };
}

module.exports = { iterateLines };
