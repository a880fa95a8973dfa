// Intl.Segmenter.

const { Options, listAsJson } = require("intl/options");
const { service } = require("intl/service");
const { ResolvedLocale } = require("intl/tags");

class Segments {
  #input;
  #byWord;
  #ends; // for each segment, its end times two, plus one if it is like a word

  constructor(input, { locale, granularity }) {
    const bytes = host.native("intl.text.segment_ends", listAsJson([locale, granularity]), input);
    this.#input = input;
    this.#byWord = granularity === "word";
    this.#ends = new Uint32Array(bytes.buffer, bytes.byteOffset, bytes.length / 4);
  }

  #at(position) {
    const index = position === 0 ? 0 : this.#ends[position - 1] >>> 1;
    const data = { segment: this.#input.slice(index, this.#ends[position] >>> 1), index, input: this.#input };
    if (this.#byWord) data.isWordLike = (this.#ends[position] & 1) === 1;
    return data;
  }

  containing(index) {
    index = Math.trunc(+index) || 0;
    if (index < 0 || index >= this.#input.length) return undefined;
    let [low, high] = [0, this.#ends.length - 1];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.#ends[middle] >>> 1 > index) high = middle;
      else low = middle + 1;
    }
    return this.#at(low);
  }

  *[Symbol.iterator]() {
    for (let position = 0; position < this.#ends.length; position++) yield this.#at(position);
  }
}

class Segmenter {
  #resolved;

  constructor(locales = undefined, given = undefined) {
    const options = Options.strict("Segmenter", given);
    this.#resolved = {
      locale: new ResolvedLocale(locales, options).tag,
      granularity: options.choice("granularity", ["grapheme", "word", "sentence"], "grapheme"),
    };
  }

  segment(text) {
    return new Segments(`${text}`, this.#resolved);
  }

  resolvedOptions() {
    return { ...this.#resolved };
  }
}

module.exports = { Segmenter: service(Segmenter) };
