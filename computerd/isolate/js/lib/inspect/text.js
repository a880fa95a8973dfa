// Text as a terminal shows it: quoting, colours and width.
/* eslint-disable no-control-regex */

const ESCAPES = { "\b": "\\b", "\t": "\\t", "\n": "\\n", "\f": "\\f", "\r": "\\r", "\\": "\\\\" };
const UNPRINTABLE = /[\x00-\x1f\x7f-\x9f\\\p{Surrogate}]/gu;
const NEEDS_CARE = /[^ -&(-[\]-~]/;
const NOT_PLAIN_ASCII = /[^ -~]/;
// Operating system commands (links, titles), control sequences (colours, movement), two-character escapes.
const TERMINAL_SEQUENCE =
  /\x1b\][^\x07\x1b\x9c]*(?:\x07|\x1b\\|\x9c)|(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[(#]?[0-~]/g;
const ZERO_WIDTH = /[[\p{Cc}\p{Cf}\p{Me}\p{Mn}]--\xad]/gv;
const DOUBLE_WIDTH = new RegExp(
  "[\\p{Emoji_Presentation}\\u1100-\\u115f\\u2e80-\\u303e\\u3041-\\u4dbf\\u4e00-\\ua4cf\\uac00-\\ud7a3" +
    "\\uf900-\\ufaff\\ufe30-\\ufe6b\\uff01-\\uff60\\uffe0-\\uffe6\\u{20000}-\\u{3fffd}]",
  "gu",
);

// Name -> the codes that turn it on and off.
const colors = { __proto__: null, reset: [0, 0], bold: [1, 22], dim: [2, 22], italic: [3, 23] };
Object.assign(colors, { underline: [4, 24], blink: [5, 25], inverse: [7, 27], hidden: [8, 28] });
colors.strikethrough = [9, 29];
["black", "red", "green", "yellow", "blue", "magenta", "cyan", "white"].forEach((name, i) => {
  const background = `bg${name[0].toUpperCase()}${name.slice(1)}`;
  colors[name] = [30 + i, 39];
  colors[`${name}Bright`] = [90 + i, 39];
  colors[background] = [40 + i, 49];
  colors[`${background}Bright`] = [100 + i, 49];
});
colors.gray = colors.grey = colors.blackBright;
colors.bgGray = colors.bgGrey = colors.bgBlackBright;

// Kind of token -> name of its colour.
const styles = {
  __proto__: null,
  bigint: "yellow",
  boolean: "yellow",
  date: "magenta",
  module: "underline",
  null: "bold",
  number: "yellow",
  regexp: "red",
  special: "cyan",
  string: "green",
  symbol: "green",
  undefined: "grey",
};

function paint(text, colorName) {
  const codes = colors[colorName];
  return codes === undefined ? text : `\x1b[${codes[0]}m${text}\x1b[${codes[1]}m`;
}

function escapeCharacter(character) {
  const hex = character.charCodeAt(0).toString(16);
  return ESCAPES[character] ?? (hex.length > 2 ? `\\u${hex}` : `\\x${hex.toUpperCase().padStart(2, "0")}`);
}

const escapeControls = (text) => text.replace(UNPRINTABLE, escapeCharacter);

// Picks the first kind of quotation mark that the text does not hold.
function quote(text) {
  if (!NEEDS_CARE.test(text)) return `'${text}'`;
  const escaped = escapeControls(text);
  if (!text.includes("'")) return `'${escaped}'`;
  if (!text.includes('"')) return `"${escaped}"`;
  if (!text.includes("`") && !text.includes("${")) return `\`${escaped}\``;
  return `'${escaped.replaceAll("'", "\\'")}'`;
}

const stripTerminalSequences = (text) => text.replace(TERMINAL_SEQUENCE, "");

// How many terminal columns the text takes.
function widthOf(text) {
  if (!NOT_PLAIN_ASCII.test(text)) return text.length;
  const visible = stripTerminalSequences(text).normalize().replace(ZERO_WIDTH, "");
  return [...visible].length + (visible.match(DOUBLE_WIDTH)?.length ?? 0);
}

const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const more = (count, noun) => `... ${plural(count, `more ${noun}`)}`;

function clip(text, length) {
  return text.length <= length ? text : host.sliceOf(text, 0, length) + more(text.length - length, "character");
}

module.exports = {
  clip,
  colors,
  escapeControls,
  more,
  paint,
  plural,
  quote,
  stripTerminalSequences,
  styles,
  widthOf,
};
