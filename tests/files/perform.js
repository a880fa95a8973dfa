// Runs a list of [operation, ...arguments] and describes each outcome. Node and a cell both run this text.
// Paths are relative, or start with "/workspace", which stands for `root`.

globalThis.perform = async function (fs, form, root, steps) {
  const hide = (text) => text.replaceAll(root, "/workspace");
  const show = (arg) => (typeof arg === "string" ? arg.replace(/^\/workspace/, root) : arg);
  const kind = (entry) => (entry.isFile() ? "file" : entry.isDirectory() ? "directory" : "link");

  function describe(value) {
    if (typeof value === "string") return hide(value);
    if (value instanceof Uint8Array) return `bytes ${value.toString("hex")}`;
    if (Array.isArray(value)) return value.map(describe).sort();
    if (value instanceof fs.Dirent) return `${kind(value)} ${hide(value.parentPath)} ${value.name}`;
    if (value instanceof fs.Stats) return [kind(value), value.mode, value.isFile() ? value.size : 0];
    return value ?? null;
  }

  function call(name, args) {
    if (form === "sync") return fs[`${name}Sync`](...args);
    if (form === "promise") return fs.promises[name](...args);
    return new Promise((resolve, reject) => {
      fs[name](...args, (error, value) => (error ? reject(error) : resolve(value)));
    });
  }

  const outcomes = [];
  for (const [name, ...args] of steps) {
    try {
      outcomes.push({ value: describe(await call(name, args.map(show))) });
    } catch (error) {
      const fields = ["name", "code", "errno", "syscall", "path", "dest", "message"];
      outcomes.push(Object.fromEntries(fields.map((field) => [field, describe(error[field])])));
    }
  }
  return outcomes;
};
