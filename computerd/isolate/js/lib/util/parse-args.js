// util.parseArgs

const { expectType, invalidArgType, invalidArgValue, nodeError } = require("errors");

const failure = (code, message) => nodeError(TypeError, `ERR_PARSE_ARGS_${code}`, message);

function checkOptions(options) {
  expectType("options", "object", options);
  for (const [name, option] of Object.entries(options)) {
    expectType(`options.${name}`, "object", option);
    const { type, short, multiple, default: preset } = option;
    if (type !== "string" && type !== "boolean")
      throw invalidArgType(`options.${name}.type`, "'string' or 'boolean'", type);
    if (short !== undefined && short.length !== 1) {
      throw invalidArgValue(`options.${name}.short`, short, "must be a single character");
    }
    if (preset === undefined) continue;
    if (multiple && !Array.isArray(preset)) throw invalidArgType(`options.${name}.default`, "Array", preset);
    for (const each of multiple ? preset : [preset]) expectType(`options.${name}.default`, type, each);
  }
}

function* tokensOf(args, options) {
  const longName = (short) => Object.keys(options).find((name) => options[name].short === short) ?? short;
  let index = 0;
  function option(name, rawName, inline) {
    const token = {
      kind: "option",
      name,
      rawName,
      index,
      value: inline,
      inlineValue: inline === undefined ? undefined : true,
    };
    const takesNext = inline === undefined && options[name]?.type === "string" && index + 1 < args.length;
    return takesNext ? { ...token, value: args[++index], inlineValue: false } : token;
  }
  for (let hasEnded = false; index < args.length; index++) {
    const arg = args[index];
    if (hasEnded || arg.length < 2 || arg[0] !== "-") {
      yield { kind: "positional", index, value: arg };
    } else if (arg === "--") {
      hasEnded = true;
      yield { kind: "option-terminator", index };
    } else if (arg[1] === "-") {
      const equals = arg.indexOf("=", 3);
      const rawName = equals < 0 ? arg : arg.slice(0, equals);
      yield option(rawName.slice(2), rawName, equals < 0 ? undefined : arg.slice(equals + 1));
    } else {
      // In a group such as -abFILE, the first option that takes a value takes the rest.
      for (let at = 1; at < arg.length; at++) {
        const name = longName(arg[at]);
        const takesValue = options[name]?.type === "string";
        yield option(name, `-${arg[at]}`, (takesValue && arg.slice(at + 1)) || undefined);
        if (takesValue) break;
      }
    }
  }
}

function checkUse({ name, rawName, value, inlineValue }, option) {
  if (!option) throw failure("UNKNOWN_OPTION", `Unknown option '${rawName}'`);
  const spelled = `${option.short ? `-${option.short}, ` : ""}--${name}`;
  if (option.type === "boolean" && value !== undefined) {
    throw failure("INVALID_OPTION_VALUE", `Option '${spelled}' does not take an argument`);
  }
  if (option.type === "string" && value === undefined) {
    throw failure("INVALID_OPTION_VALUE", `Option '${spelled} <value>' argument missing`);
  }
  if (inlineValue === false && /^-./s.test(value)) {
    throw failure(
      "INVALID_OPTION_VALUE",
      `Option '${rawName}' argument is ambiguous. Write '--${name}=${value}' if that is its value`,
    );
  }
}

function parseArgs(config = {}) {
  const {
    args = require("process").argv.slice(2),
    strict = true,
    allowPositionals = !strict,
    allowNegative,
  } = config;
  if (!Array.isArray(args)) throw invalidArgType("args", "Array", args);
  checkOptions(config.options ?? {});
  const options = { __proto__: null, ...config.options };
  const tokens = [...tokensOf(args, options)];
  const result = { values: { __proto__: null }, positionals: [], ...(config.tokens && { tokens }) };
  const { values } = result;
  for (const token of tokens) {
    if (token.kind === "positional") {
      if (!allowPositionals) {
        throw failure(
          "UNEXPECTED_POSITIONAL",
          `Unexpected argument '${token.value}'. This command does not take positional arguments`,
        );
      }
      result.positionals.push(token.value);
    } else if (token.kind === "option") {
      const isNegated = allowNegative && token.value === undefined && token.name.startsWith("no-");
      if (isNegated && (!strict || options[token.name.slice(3)]?.type === "boolean"))
        token.name = token.name.slice(3);
      if (strict) checkUse(token, options[token.name]);
      const value = token.value ?? !isNegated;
      if (token.name === "__proto__") continue;
      if (options[token.name]?.multiple) (values[token.name] ??= []).push(value);
      else values[token.name] = value;
    }
  }
  for (const [name, option] of Object.entries(options))
    if (option.default !== undefined) values[name] ??= option.default;
  return result;
}

module.exports = { parseArgs };
