// Built-in functions whose answers the standard leaves open, and where the engine's are not V8's.
const { apply, getPrototypeOf } = Reflect;

const ArrayPrototype = Array.prototype;
const TypedPrototype = getPrototypeOf(Uint8Array.prototype);
const { sort, toSorted, toSpliced } = ArrayPrototype;
const { sort: sortTyped, toSorted: toSortedTyped, toReversed, reverse } = TypedPrototype;
const { cbrt } = Math;

// Unlike `slice`, this makes no instance of a subclass.
const copyTyped = (list) => apply(reverse, apply(toReversed, list, []), []);

// Without a comparator, or with a wrong argument, the engine does as V8 does.
Object.assign(ArrayPrototype, {
  sort(compare) {
    if (typeof compare !== "function" || this === undefined || this === null) return apply(sort, this, [compare]);
    return require("sort").sort(Object(this), compare);
  },
  toSorted(compare) {
    if (typeof compare !== "function") return apply(toSorted, this, [compare]);
    return require("sort").sort(apply(toSpliced, this, []), compare);
  },
});

Object.assign(TypedPrototype, {
  sort(compare) {
    if (typeof compare !== "function") return apply(sortTyped, this, [compare]);
    return require("sort").sortTyped(this, compare, copyTyped);
  },
  toSorted(compare) {
    if (typeof compare !== "function") return apply(toSortedTyped, this, [compare]);
    return require("sort").sortTyped(copyTyped(this), compare, copyTyped);
  },
});

Object.assign(Math, {
  cbrt(x) {
    return require("math").refineCubeRoot(+x, cbrt);
  },
});
