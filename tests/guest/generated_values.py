"""Seeded JavaScript source for values of every kind that can be printed, compared or cloned."""

import json
import random

NUMBERS = [
    "0",
    "-0",
    "1",
    "7",
    "-12",
    "345",
    "1.5",
    "1e21",
    "1e-7",
    "NaN",
    "Infinity",
    "123456789",
    "0.1234567",
]
OTHER_PRIMITIVES = ["null", "undefined", "true", "false", "5n", "-12345678901234567890n"]
PIECES = [
    "a",
    "word",
    " ",
    "'",
    '"',
    "`",
    "${",
    "\n",
    "\\",
    "\t",
    "\0",
    "\x7f",
    "é",
    "漢字",
    "😀",
    "\ud800",
    "x" * 30,
]
KEYS = ["a", "b", "id", "name", "a_rather_long_property_name", "odd-key", "0", "12", "$", "é", "it's", ""]
CLONEABLE_LEAVES = [
    "new Date(86400000)",
    "/a+\\//gi",
    "new Number(-0)",
    "new String('ab')",
    "Object(3n)",
    "new Boolean(false)",
    "new Uint8Array(0)",
    "new Uint8Array([1, 2, 300])",
    "new Float64Array(9).fill(0.5)",
    "new BigInt64Array(2)",
    "new Int16Array(new ArrayBuffer(16), 4, 3)",
    "new Uint8Array([1, 171]).buffer",
    "new DataView(new ArrayBuffer(4), 1)",
    "Buffer.alloc(2, 'hi')",
    "Object.defineProperty(new RangeError('bad'), 'stack', { value: 'RangeError: bad\\n    at f (x:1:1)' })",
    "Object.defineProperty(Object.assign(Error('', { cause: [] }), { n: 7 }), 'stack', { value: 'Error' })",
]
EXOTIC_LEAVES = [
    "Symbol('s')",
    "Object(Symbol())",
    "new Date(NaN)",
    "Math.max",
    "(async () => {})",
    "(function* gen() {})",
    "(class A {})",
    "(class B extends Map { static x = 1 })",
    "Object.assign(() => {}, { a: 1 })",
    "Object.assign(/x/, { a: 1 })",
    "Object.assign(new Date(0), { a: 1 })",
    "Object.setPrototypeOf([1], null)",
    "(function* () {})()",
    "[1].values()",
    "(function () { return arguments })(1, 'a')",
    "new WeakMap()",
    "new Promise(() => {})",
    "({ get a() { return 1 }, set b(v) {}, get c() { return { d: 1 } }, set c(v) {} })",
    "({ [Symbol('k')]: 1, ['__proto__']: 2 })",
    "Object.defineProperty({}, Symbol.toStringTag, { value: 'Tag' })",
    "new (class Stack extends Array {})(2).fill(1)",
    "new (class Bag extends Set {})([1])",
    "({ [Symbol.for('nodejs.util.inspect.custom')]: (depth) => `two\\nlines ${depth}` })",
    "({ [Symbol.for('nodejs.util.inspect.custom')]: () => ({ other: [1] }) })",
]


class Values:
    """With `exotic`, also values that only equal themselves and cannot be cloned."""

    def __init__(self, seed, exotic=False):
        self.random = random.Random(seed)
        self.exotic = exotic

    def string(self):
        pieces = self.random.choice([PIECES[:3], PIECES])
        return json.dumps("".join(self.random.choices(pieces, k=self.random.choice([0, 1, 1, 2, 3, 12]))))

    def number(self):
        return self.random.choice([self.random.choice(NUMBERS), str(self.random.randrange(1000))])

    def primitive(self):
        other = self.random.choice(OTHER_PRIMITIVES)
        return self.random.choice([self.number, self.number, self.string, self.string, lambda: other])()

    def several(self, depth):
        return [
            self.value(depth - 1)
            for _ in range(self.random.choice([0, 1, 1, 2, 2, 3, 7 if depth < 3 else 2]))
        ]

    def record(self, depth):
        members = (f"{json.dumps(self.random.choice(KEYS))}: {value}" for value in self.several(depth))
        return f"({{ {', '.join(members)} }})"

    def long_list(self, _depth):
        item = self.random.choice([self.number, self.string, self.primitive])
        return f"[{', '.join(item() for _ in range(self.random.choice([6, 7, 10, 17, 30, 101, 104])))}]"

    def value(self, depth=4):
        if depth == 0 or self.random.random() < 0.25:
            leaves = CLONEABLE_LEAVES + EXOTIC_LEAVES * self.exotic
            return self.primitive() if self.random.random() < 0.7 else self.random.choice(leaves)
        makers = [
            self.record,
            self.record,
            self.record,
            lambda d: f"[{', '.join(self.several(d))}]",
            lambda d: f"[{', '.join(self.several(d))}]",
            lambda d: f"[, {',,, '.join(self.several(d))},,]",
            lambda d: self.long_list(d) if d > 2 else "[]",
            lambda d: f"new Set([{', '.join(self.several(d))}])",
            lambda d: f"new Map([{', '.join(f'[{self.value(d // 2)}, {v}]' for v in self.several(d))}])",
            lambda d: f"Object.assign(Object.create(null), {self.record(d)})",
            lambda d: f"Object.assign(new (class Point {{}})(), {self.record(d)})" if self.exotic else "({})",
            lambda d: f"Object.assign([1, 2], {{ extra: {self.value(d - 1)} }})",
            lambda d: f"((o) => Object.assign(o, {{ self: [o] }}))({self.record(d)})",
        ]
        if self.exotic:
            makers.append(lambda d: f"Promise.resolve({self.value(d - 1)})")
        return self.random.choice(makers)(depth)
