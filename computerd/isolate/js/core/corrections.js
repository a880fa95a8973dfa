// Built-in functions whose answers in the engine are not V8's.
const { apply, defineProperty, getPrototypeOf } = Reflect;

const TypedPrototype = getPrototypeOf(Uint8Array.prototype);
module.exports = { engineSort: Array.prototype.sort, engineSortTyped: TypedPrototype.sort };

// [holder, method, export of lib/sort.js]
for (const [holder, name, member] of [
  [Array.prototype, "sort", "sort"],
  [Array.prototype, "toSorted", "toSorted"],
  [TypedPrototype, "sort", "sortTyped"],
  [TypedPrototype, "toSorted", "toSortedTyped"],
]) {
  const engines = holder[name];
  let ours;
  holder[name] = {
    [name](compare) {
      // Without a comparator, or with wrong arguments, the engine does as V8 does.
      if (typeof compare !== "function" || this === undefined || this === null) return apply(engines, this, [compare]);
      return (ours ??= require("sort")[member])(this, compare);
    },
  }[name];
}

// Given NaN, the engine's setters return NaN but leave the date as it was.
const { setTime } = Date.prototype;
for (const field of ["FullYear", "Month", "Date", "Hours", "Minutes", "Seconds", "Milliseconds"]) {
  for (const name of [`set${field}`, `setUTC${field}`]) {
    const set = Date.prototype[name];
    Date.prototype[name] = {
      [name](...args) {
        const time = apply(set, this, args);
        return time === time ? time : apply(setTime, this, [time]);
      },
    }[name];
    defineProperty(Date.prototype[name], "length", { value: set.length });
  }
}

// The engine's error has no message.
const { any } = Promise;
const { then } = Promise.prototype;
Promise.any = {
  any(promises) {
    return apply(then, apply(any, this, [promises]), [
      undefined,
      (error) => {
        if (error instanceof AggregateError && error.message === "") {
          defineProperty(error, "message", { value: "All promises were rejected", writable: true, configurable: true });
        }
        throw error;
      },
    ]);
  },
}.any;

const { cbrt } = Math;
let math;
Object.assign(Math, {
  cbrt: (x) => (math ??= require("math")).refineCubeRoot(+x, cbrt),
  hypot: (...sides) => (math ??= require("math")).hypot(sides),
});
defineProperty(Math.hypot, "length", { value: 2 });
