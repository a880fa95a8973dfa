// Whether this runtime has a global, a builtin module, or a member of one. It runs in a new heap.
(builtinModules, [first, ...members]) => {
  const works = (value) =>
    value !== undefined && !(typeof value === "function" && `${value}`.includes("throw unsupported("));
  const has = (holder) => works(members.reduce((value, name) => value?.[name], holder));
  const builtin = first.replace(/^node:/, "");
  if (builtinModules.includes(builtin) && has(require(builtin))) return true;
  if (first in globalThis) return has(globalThis[first]);
  // A variable of the user's may be an instance of any class.
  const method = (name) => Object.getOwnPropertyDescriptor(globalThis[name]?.prototype ?? {}, members.at(-1));
  return members.length > 0 && Object.getOwnPropertyNames(globalThis).some((name) => works(method(name)?.value));
};
