// `nextTick` as Node's streams expect it: ticks wait until no microtask is left, and then all run, with those
// that they add, before any other microtask. The order of a stream's events depends on that.

const { afterMicrotasks } = require("core/calls");

let queue = [];
let isScheduled = false;

function runTicks() {
  while (queue.length > 0) {
    const ticks = queue;
    queue = [];
    for (let i = 0; i < ticks.length; i += 2) {
      try {
        ticks[i].apply(undefined, ticks[i + 1]);
      } catch (error) {
        host.reportUncaught(error);
      }
    }
  }
}

function onTurn() {
  runTicks();
  isScheduled = false;
}

function nextTick(callback, ...args) {
  queue.push(callback, args);
  if (isScheduled) return;
  isScheduled = true;
  afterMicrotasks(onTurn);
}

module.exports = { nextTick, runTicks };
