// What a user's Error.prepareStackTrace is given. The engine's sites would expose the runtime's functions.

class CallSite {
  #frame;

  constructor(frame) {
    this.#frame = frame;
  }

  getFileName() {
    return this.#frame.file;
  }

  getScriptNameOrSourceURL() {
    return this.#frame.file;
  }

  getLineNumber() {
    return this.#frame.line;
  }

  getColumnNumber() {
    return this.#frame.column;
  }

  getFunctionName() {
    return this.#frame.name;
  }

  toString() {
    return this.#frame.text;
  }
}

const UNKNOWN = [
  [undefined, ["getThis", "getFunction", "getEvalOrigin"]],
  [null, ["getTypeName", "getMethodName"]],
  [false, ["isNative", "isEval", "isConstructor", "isAsync", "isToplevel"]],
];
for (const [answer, methods] of UNKNOWN) {
  for (const name of methods) {
    const method = { value: () => answer, writable: true, configurable: true };
    Object.defineProperty(CallSite.prototype, name, method);
  }
}

exports.callSites = (frames) => frames.map((frame) => new CallSite(frame));
