// Clocks and randomness. Reads are counted here and only a change goes to Python, so a hot loop
// neither leaves the engine nor grows the log.
const { apply, construct, defineProperty } = Reflect;
const { floor, max } = Math;
const RealDate = Date;
const realNow = Date.now;
const realPerformanceNow = globalThis.performance.now;

const CLOCK = 0;
const PERFORMANCE = 1;
const RANDOM = 2;
let replaying = false;

// A run is a number of reads in a row that gave one value.
function recordedClock(kind, read) {
  let value = 0;
  let count = 0;
  let recorded = 0;
  return {
    now() {
      // A replay reads too, and nothing below needs more stack: so both overflow at the same call.
      const time = read(value);
      if (replaying) {
        if (count === recorded) {
          recorded = engine.startRun(kind, count, null);
          value = engine.runValue(kind);
          count = 0;
        }
      } else if (time !== value || count === 0) {
        engine.startRun(kind, count, time);
        value = time;
        count = 0;
      }
      count++;
      return value;
    },
    finish() {
      const reads = count;
      count = recorded = 0;
      return reads;
    },
  };
}

const clock = recordedClock(CLOCK, realNow);
const { now } = clock;

// The time origin is the moment of first use. Steps of 0.1 ms keep a spinning loop's log small.
let origin;
let offset;
const timeOrigin = () => (origin ??= now());
const elapsed = recordedClock(PERFORMANCE, (last) => {
  // The wall clock only places the first reading. If it has been set back, time goes on from the last one.
  offset = max(offset ?? realNow() - origin - realPerformanceNow(), last - realPerformanceNow());
  return max(last, floor((offset + realPerformanceNow()) * 10) / 10);
});

const performance = {
  now() {
    if (origin === undefined) timeOrigin();
    return elapsed.now();
  },
  get timeOrigin() {
    return timeOrigin();
  },
};

// sfc32, seeded anew in each cell. Logs hold only the seed, so this function may never change.
let a, b, c, d;
let draws = 0;
Math.random = {
  random() {
    if (draws === 0) {
      // No call follows this one, so a stack overflow cannot come between a seed and its first draw.
      const s = engine.seed(RANDOM);
      a = s[0] | (s[1] << 8) | (s[2] << 16) | (s[3] << 24);
      b = s[4] | (s[5] << 8) | (s[6] << 16) | (s[7] << 24);
      c = s[8] | (s[9] << 8) | (s[10] << 16) | (s[11] << 24);
      d = s[12] | (s[13] << 8) | (s[14] << 16) | (s[15] << 24);
    }
    draws++;
    const high = (a + b + d) | 0;
    const a1 = b ^ (b >>> 9);
    const b1 = (c + (c << 3)) | 0;
    const c1 = (((c << 21) | (c >>> 11)) + high) | 0;
    const low = (a1 + b1 + d + 1) | 0;
    a = b1 ^ (b1 >>> 9);
    b = (c1 + (c1 << 3)) | 0;
    c = (((c1 << 21) | (c1 >>> 11)) + low) | 0;
    d = (d + 2) | 0;
    return ((high >>> 5) * 67108864 + (low >>> 6)) / 9007199254740992;
  },
}.random;

let localTime; // from lib/time-zone.js, once the session has left UTC

// The engine is trusted only with ISO's plain forms, and with those that SQL writes once they have a "T".
const PLAIN_DAY = /^[1-9]\d{3}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])/.source;
const PLAIN_TIME = /(?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d{1,9})?)?/.source;
const HOURS = /[+-](?:[01]\d|2[0-3])/.source;
const PLAIN = new RegExp(`${PLAIN_DAY}(?:[T ]${PLAIN_TIME}(?:Z|${HOURS}:?[0-5]\\d)?| ${PLAIN_TIME}${HOURS})?$`);
const ENDS_WITH_TIME = /^.{16}[\d:.]*$/;
const realParse = RealDate.parse;
function parse(value) {
  const text = `${value}`;
  if (!PLAIN.test(text)) return require("date-text").parse(text, localTime?.fromLocal);
  const time = realParse(text[10] === " " ? text.replace(" ", "T") : text);
  return localTime !== undefined && ENDS_WITH_TIME.test(text) ? localTime.fromLocal(time) : time;
}

// What the constructor makes of an object: a Date's time, or else its primitive, which may be text.
function primitiveOf(object) {
  if (object instanceof RealDate) return object;
  const convert = object[Symbol.toPrimitive];
  return convert === undefined || convert === null
    ? apply(toPrimitive, object, ["number"])
    : apply(convert, object, ["default"]);
}

const hidden = (value) => ({ value, writable: true, configurable: true });
for (const name of ["toString", "toTimeString"]) {
  const withoutZoneName = RealDate.prototype[name];
  RealDate.prototype[name] = {
    [name]() {
      const text = apply(withoutZoneName, this, []);
      return text === "Invalid Date" ? text : `${text} (Coordinated Universal Time)`;
    },
  }[name];
}

const { toString, [Symbol.toPrimitive]: toPrimitive } = RealDate.prototype;
const RecordedDate = function Date(...args) {
  if (new.target === undefined) return apply(localTime?.toString ?? toString, new RealDate(now()), args);
  if (args.length === 1) {
    if (typeof args[0] === "object" && args[0] !== null) args[0] = primitiveOf(args[0]);
    if (typeof args[0] === "string") args[0] = parse(args[0]);
  } else if (args.length === 0) args = [now()];
  else if (localTime !== undefined) args = [localTime.fromFields(args)];
  return construct(RealDate, args, new.target);
};
defineProperty(RecordedDate, "length", { value: 7 });
defineProperty(RecordedDate, "prototype", { value: RealDate.prototype, writable: false });
defineProperty(RecordedDate, "now", hidden(now));
defineProperty(RecordedDate, "parse", hidden(parse));
defineProperty(RecordedDate, "UTC", hidden(RealDate.UTC));
RealDate.prototype.constructor = RecordedDate;
globalThis.Date = RecordedDate;
delete globalThis.performance;

module.exports = {
  now,
  performance,
  EngineDate: RealDate,
  useLocalTime(value) {
    localTime = value;
  },
  setReplaying(value) {
    replaying = value;
  },
  // The length of each open run, by kind.
  finishRuns() {
    const counts = [clock.finish(), elapsed.finish(), draws];
    draws = 0;
    return counts;
  },
};
