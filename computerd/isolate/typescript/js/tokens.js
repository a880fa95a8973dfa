// Sucrase's tokens, by index. One that is given a `replacement`, a `before` or an `after` is written that way.
const { TokenType: tt } = require("sucrase");

const OPENERS = new Set([tt.braceL, tt.dollarBraceL, tt.parenL, tt.bracketL]);
const CLOSERS = new Set([tt.braceR, tt.parenR, tt.bracketR]);

class Tokens {
  constructor(text, all) {
    this.text = text;
    this.all = all;
    this.enclosing = new Int32Array(all.length); // the innermost open bracket, or -1
    this.closers = new Int32Array(all.length);
    const open = [-1];
    for (let i = 0; i < all.length; i++) {
      const { type } = all[i];
      if (CLOSERS.has(type)) this.closers[open.pop()] = i;
      this.enclosing[i] = open[open.length - 1];
      if (OPENERS.has(type)) open.push(i);
    }
  }

  spelling(i) {
    const token = this.all[i];
    return token === undefined ? "" : this.text.slice(token.start, token.end);
  }

  // Whether it has that type, and is part of the code that runs.
  isCode(i, type) {
    return this.all[i]?.type === type && !this.all[i].isType;
  }

  *ofType(type) {
    for (let i = 0; i < this.all.length; i++) if (this.all[i].type === type && !this.all[i].isType) yield i;
  }

  // [first, next] for each stretch of type syntax.
  *typeRuns() {
    const { all } = this;
    for (let i = 0; i < all.length; i++) {
      if (!all[i].isType) continue;
      const first = i;
      while (all[i]?.isType) i++;
      yield [first, i];
    }
  }

  startsLine(i) {
    return i === 0 || /[\n\r]/.test(this.text.slice(this.all[i - 1].end, this.all[i].start));
  }

  append(i, text) {
    this.all[i].after = (this.all[i].after ?? "") + text;
  }

  fail(i, message, followsTypes = true) {
    throw Object.assign(new SyntaxError(message), { pos: this.all[i].start, followsTypes });
  }
}

module.exports = { Tokens };
