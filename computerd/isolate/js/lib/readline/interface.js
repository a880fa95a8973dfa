// readline's Interface, as it is when there is no terminal.

const { abortError, invalidArgType, nodeError, unsupported } = require("errors");
const EventEmitter = require("events");
const { iterateLines } = require("readline/line-iterator");
const { StringDecoder } = require("string_decoder");

const STATE = Symbol("state");
const CARRIAGE_RETURN = 13;
const { indexOf } = Uint8Array.prototype;

const useAfterClose = (advice = "") =>
  nodeError(Error, "ERR_USE_AFTER_CLOSE", `readline was closed${advice}`);

// The input flows only once something wants its lines. In Node it flows at once, but here the cell that made
// the Interface would then read to the end, and leave the next cell nothing.
function start(self) {
  const state = self[STATE];
  if (state.hasStarted) return;
  state.hasStarted = true;
  if (!self.paused) self.input.resume?.();
}

// Not a class: packages inherit from it with `Interface.call(this)`.
function Interface(first, output) {
  if (!(this instanceof Interface)) return new Interface(first, output);
  const options = first?.input ? first : { input: first, output };
  const { input, signal } = options;
  if (typeof input?.on !== "function") throw invalidArgType("input", "Readable", input);
  if (options.terminal && options.output) throw unsupported("readline's terminal mode", "leave out `terminal`");
  EventEmitter.call(this);
  const state = {
    decoder: new StringDecoder(),
    unfinished: "",
    endedInReturn: false,
    prompt: options.prompt ?? "> ",
  };
  Object.defineProperty(this, STATE, { value: state });
  Object.assign(this, { input, output: options.output, terminal: false, line: "", cursor: 0, history: [] });

  const listeners = Object.entries({
    data: (chunk) => receive(this, chunk),
    error: (error) => this.emit("error", error),
    end: () => {
      if (state.unfinished !== "") deliver(this, [state.unfinished], 0);
      this.close();
    },
  });
  // A Readable's own `on` would make it flow.
  for (const [name, listener] of listeners) (input.prependListener ?? input.on).call(input, name, listener);
  this.once("close", () => listeners.forEach(([name, listener]) => input.removeListener(name, listener)));
  this.on("newListener", (name) => (name === "line" || name === "close") && start(this));
  if (signal !== undefined) {
    const watching = EventEmitter.addAbortListener(signal, () => this.close());
    state.stopWatching = () => watching[Symbol.dispose]();
  }
  return this;
}

function receive(self, chunk) {
  const state = self[STATE];
  let text = state.decoder.write(chunk);
  if (text === "") return;
  const continuesBreak = state.endedInReturn && text[0] === "\n";
  state.endedInReturn = text.endsWith("\r");
  if (continuesBreak) text = text.slice(1);
  // Searching the bytes is much quicker.
  const hasReturn =
    chunk instanceof Uint8Array ? indexOf.call(chunk, CARRIAGE_RETURN) >= 0 : text.includes("\r");
  if (hasReturn) text = text.replaceAll("\r\n", "\n").replaceAll("\r", "\n");
  const lines = text.split("\n");
  lines[0] = state.unfinished + lines[0];
  state.unfinished = lines.pop();
  if (lines.length > 0) deliver(self, lines, text.length + lines[0].length);
}

function deliver(self, lines, length) {
  const state = self[STATE];
  if (state.reader && !state.question && self.listenerCount("line") === 0) {
    state.reader.feed(lines, length);
    return;
  }
  for (let i = 0; i < lines.length; i++) {
    if (state.question) {
      endQuestion(state)(lines[i]);
    } else {
      self.emit("line", lines[i]);
      state.reader?.feed([lines[i]], lines[i].length + 1);
    }
  }
}

// Returns its callback.
function endQuestion(state) {
  const { callback, prompt, watching } = state.question;
  watching?.[Symbol.dispose]();
  Object.assign(state, { question: undefined, prompt });
  return callback;
}

function pose(self, query, signal, callback, onAbort) {
  const state = self[STATE];
  if (self.closed) throw useAfterClose();
  if (signal?.aborted) return onAbort();
  if (!state.question) {
    const abort = () => {
      endQuestion(state);
      onAbort();
    };
    state.question = {
      callback,
      prompt: state.prompt,
      watching: signal && EventEmitter.addAbortListener(signal, abort),
    };
    state.prompt = query;
  }
  return self.prompt();
}

function ask(query, { signal } = {}) {
  return new Promise((resolve, reject) =>
    pose(this, query, signal, resolve, () => reject(abortError(signal))),
  );
}

Object.setPrototypeOf(Interface, EventEmitter);
Object.setPrototypeOf(Interface.prototype, EventEmitter.prototype);
Object.assign(Interface.prototype, {
  pause() {
    if (this.paused) return this;
    this.input.pause?.();
    this.paused = true;
    this.emit("pause");
    return this;
  },
  resume() {
    start(this);
    if (!this.paused) return this;
    this.input.resume?.();
    this.paused = false;
    this.emit("resume");
    return this;
  },
  close() {
    if (this.closed) return;
    this.pause();
    this.closed = true;
    this[STATE].stopWatching?.();
    this.emit("close");
  },
  write(chunk) {
    this.resume();
    if (chunk !== undefined) receive(this, chunk);
  },
  getPrompt() {
    return this[STATE].prompt;
  },
  setPrompt(prompt) {
    this[STATE].prompt = prompt;
  },
  prompt() {
    this.resume();
    this.output?.write(this[STATE].prompt);
  },
  question(query, options, callback = options) {
    pose(this, query, options?.signal, typeof callback === "function" ? callback : () => {}, () => {});
  },
  getCursorPos() {
    return { cols: this[STATE].prompt.length, rows: 0 };
  },
  [Symbol.asyncIterator]() {
    if (this.closed && !this[STATE].reader) throw useAfterClose(": make a new Interface over a new stream");
    return (this[STATE].reader ??= iterateLines(this)).iterator;
  },
  [Symbol.dispose]() {
    this.close();
  },
});
Interface.prototype.question[Symbol.for("nodejs.util.promisify.custom")] = ask;

module.exports = { Interface, ask };
