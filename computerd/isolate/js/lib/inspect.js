// util.inspect: any value as text, laid out as Node 20 lays it out, in bounded time and size.

const { format, formatWithOptions } = require("format");
const { CUSTOM, Printer } = require("inspect/printer");
const { colors, styles } = require("inspect/text");

// Characters. These are constants, not settings, so that replay makes the same text.
const USUAL_ROOM = 1_000_000;
const ROOM_ON_REQUEST = 16_000_000;

const STANDARD_OPTIONS = Object.freeze({
  showHidden: false,
  depth: 2,
  colors: false,
  customInspect: true,
  showProxy: false,
  maxArrayLength: 100,
  maxStringLength: 10_000,
  breakLength: 80,
  compact: 3,
  sorted: false,
  getters: false,
  numericSeparator: false,
});
const WHOLE_OPTIONS = { depth: null, maxArrayLength: null, maxStringLength: null, compact: 8, bytesAsHex: true };
const TOO_LARGE = "[This is too large to show whole. Keep it in a variable, and look at a part at a time.]";
const defaults = { ...STANDARD_OPTIONS };

// Set while a value is being printed, so that custom inspect functions cannot multiply the room.
let activeBudget = null;

function resolveOptions(given, depth, useColors) {
  const options = { ...defaults };
  if (depth !== undefined) options.depth = depth;
  if (useColors !== undefined) options.colors = useColors;
  if (typeof given === "boolean") options.showHidden = given;
  else if (given)
    for (const key of Object.keys(given)) if (given[key] !== undefined) options[key] = given[key];
  options.maxArrayLength = Math.max(options.maxArrayLength ?? Infinity, 0);
  options.maxStringLength = Math.max(options.maxStringLength ?? Infinity, 0);
  return options;
}

function roomFor({ maxArrayLength, maxStringLength }) {
  const asksForMore =
    maxArrayLength > STANDARD_OPTIONS.maxArrayLength || maxStringLength > STANDARD_OPTIONS.maxStringLength;
  return asksForMore ? ROOM_ON_REQUEST : USUAL_ROOM;
}

function print(value, options, budget) {
  const outer = activeBudget;
  activeBudget ??= budget;
  try {
    return new Printer(options, activeBudget, inspect).print(value);
  } finally {
    activeBudget = outer;
  }
}

// Also takes the older form, inspect(value, showHidden, depth, colors).
function inspect(value, given, depth, useColors) {
  const options = resolveOptions(given, depth, useColors);
  return print(value, options, { room: roomFor(options) });
}

// Keeps to this room whatever the options ask for.
const inspectWithin = (value, given, room = USUAL_ROOM) => print(value, resolveOptions(given), { room });

// Without the usual cuts, for a reader who cannot ask again. It says so if that takes over `maxLength`.
function inspectWhole(value, maxLength) {
  const budget = { room: 2 * maxLength }; // it is charged for indentation that short objects do not get
  const text = print(value, resolveOptions(WHOLE_OPTIONS), budget);
  if (budget.room > 0 && text.length <= maxLength) return text;
  return `${host.sliceOf(text, 0, Math.min(text.length, maxLength))}\n${TOO_LARGE}`;
}

Object.assign(inspect, { custom: CUSTOM, colors, styles });
Object.defineProperty(inspect, "defaultOptions", {
  get: () => defaults,
  set(options) {
    require("errors").expectType("options", "object", options);
    Object.assign(defaults, options);
  },
});

module.exports = { inspect, inspectWhole, inspectWithin, format, formatWithOptions, TOO_LARGE, USUAL_ROOM };
