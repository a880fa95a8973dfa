// util.format. Primitives are handled here, so that plain logging never loads `inspect`.

const MAX_JSON_SIZE = 16_000_000;
const MAX_CHARACTER_BYTES = 4;
const MAX_JOINED_LENGTH = 100_000;

const inspect = (value, options) => require("inspect").inspect(value, options);

function plain(value, options) {
  const type = typeof value;
  if (type === "string") return value;
  if (options !== undefined || type === "function" || (type === "object" && value !== null)) {
    return inspect(value, options);
  }
  if (type === "bigint") return `${require("big-digits").digitsOf(value)}n`;
  return value === 0 && 1 / value < 0 ? "-0" : String(value);
}

function hasOwnWayToText(object) {
  const { peek, unwrap } = require("inspect/reflect");
  return ["toString", Symbol.toPrimitive].some((key) => {
    const method = peek(object, key);
    if (typeof method !== "function" || unwrap(method) === null) return false;
    return !/\{\s+\[native code\]\s+\}$/.test(Function.prototype.toString.call(unwrap(method)));
  });
}

function asString(value, options, maxLength) {
  if (typeof value === "function") return String(value);
  if (typeof value !== "object" || value === null)
    return plain(value, options && { ...options, colors: false });
  const isShortTypedArray = ArrayBuffer.isView(value) && value.length <= MAX_JOINED_LENGTH;
  if (value instanceof Uint8Array && value.length > MAX_CHARACTER_BYTES * maxLength && hasOwnWayToText(value)) {
    return String(value.subarray(0, MAX_CHARACTER_BYTES * maxLength)); // a Buffer
  }
  if (isShortTypedArray || hasOwnWayToText(value)) return String(value);
  return inspect(value, { ...options, depth: 0, colors: false, compact: 3 });
}

function asJson(value) {
  try {
    return String(require("bounded-json").stringify(value, MAX_JSON_SIZE));
  } catch (error) {
    if (error instanceof TypeError && /circular/i.test(error.message)) return "[Circular]";
    if (error?.code === "ERR_JSON_TOO_LARGE") return "[Too large for JSON]";
    throw error;
  }
}

const numeric = (convert, keepsBigInt) => (value, options) => {
  if (typeof value === "symbol") return "NaN";
  return asString(keepsBigInt && typeof value === "bigint" ? value : convert(value), options);
};

const SPECIFIERS = {
  __proto__: null,
  s: asString,
  d: numeric(Number, true),
  i: numeric(parseInt, true),
  f: numeric(parseFloat, false),
  j: asJson,
  o: (value, options) => inspect(value, { ...options, showHidden: true, showProxy: true, depth: 4 }),
  O: inspect,
  c: () => "",
};

// Values that come after `maxLength` characters are counted, not shown.
function formatList(values, options, maxLength = Infinity) {
  if (values.length === 0) return "";
  let text = plain(values[0], options);
  let used = 1;
  if (values.length > 1 && typeof values[0] === "string") {
    // With `+`, as `replace` and templates would copy a huge string.
    const whole = text;
    const template = host.sliceOf(whole, 0, maxLength);
    let copied = 0;
    text = "";
    for (let at = template.indexOf("%"); at >= 0; at = template.indexOf("%", Math.max(at + 1, copied))) {
      const letter = template[at + 1];
      if (letter !== "%" && !(letter in SPECIFIERS && used < values.length)) continue;
      text += template.slice(copied, at);
      text += letter === "%" ? "%" : SPECIFIERS[letter](values[used++], options, maxLength);
      copied = at + 2;
    }
    text += host.sliceOf(whole, copied, whole.length);
  }
  while (used < values.length && text.length <= maxLength) text += " " + plain(values[used++], options);
  return used < values.length
    ? text + " " + require("inspect/text").more(values.length - used, "value")
    : text;
}

function format(...values) {
  return formatList(values);
}

function formatWithOptions(options, ...values) {
  require("errors").expectType("inspectOptions", "object", options);
  return formatList(values, options);
}

module.exports = { format, formatList, formatWithOptions };
