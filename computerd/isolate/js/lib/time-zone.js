// The session's time zone, which `process.env.TZ` sets. The engine knows only UTC, so from the first other
// zone on, Date's local methods are these: each shifts the time to the wall clock and uses its UTC twin.

const { apply, defineProperty } = Reflect;
const { abs, floor, trunc } = Math;
const { prototype, UTC } = Date;
const { EngineDate, useLocalTime } = require("core/nondeterminism");

const DAY = 86_400_000;
const MAX_TIME = 8.64e15;
const CYCLE = 146_097 * DAY;
const SPAN = 128 * DAY; // offsets are fetched for this long at a time
const MAX_SPANS = 4096;
const UNIVERSAL = ["UTC", "UTC"];

const uncurried = (method) => Function.prototype.call.bind(method);
const getTime = uncurried(prototype.getTime);
const setTime = uncurried(prototype.setTime);
const toUTCString = uncurried(prototype.toUTCString);

let zone = UNIVERSAL; // as tzdata names it, and as Intl does
let spans = new Map(); // by number: [offset, instant of a change, offset, ...]
let isInstalled = false;

// The period of one offset that was used last.
let from = 0;
let until = 0;
let offset = 0;

function findPeriod(time) {
  const number = floor(time / SPAN);
  let span = spans.get(number);
  if (span === undefined) {
    span = host.native("intl.zones.changes", zone[0], number * SPAN, (number + 1) * SPAN);
    if (spans.size === MAX_SPANS) spans = new Map();
    spans.set(number, span);
  }
  let i = 0;
  while (i + 1 < span.length && span[i + 1] <= time) i += 2;
  from = i > 0 ? span[i - 1] : number * SPAN;
  until = i + 1 < span.length ? span[i + 1] : (number + 1) * SPAN;
  return (offset = span[i]);
}

const offsetAt = (time) => (time >= from && time < until ? offset : time === time ? findPeriod(time) : NaN);

// A time that a change skips or repeats is read with the offset from before the change.
function fromLocal(wall) {
  if (!(abs(wall) <= MAX_TIME + DAY)) return NaN;
  const before = offsetAt(wall - DAY);
  if (offsetAt(wall - before) === before) return wall - before;
  const after = offsetAt(wall + DAY);
  return wall - (offsetAt(wall - after) === after ? after : before);
}

// A Date whose UTC fields are the local ones at `time`. It is good until the next call. At the very ends of
// time no Date can hold those, so it is `cycles` of 400 years short, after which the calendar repeats.
const scratch = new EngineDate(0);
let cycles = 0;
function wallClock(time) {
  const wall = time + offsetAt(time);
  cycles = wall > MAX_TIME ? 1 : wall < -MAX_TIME ? -1 : 0;
  setTime(scratch, wall - cycles * CYCLE);
  return scratch;
}

function dateText(time) {
  const [weekday, day, month, year] = toUTCString(wallClock(time)).split(" ");
  return `${weekday.slice(0, 3)} ${month} ${day} ${cycles === 0 ? year : +year + 400 * cycles}`;
}

function timeText(time) {
  const minutes = trunc(offsetAt(time) / 60_000);
  const digits = `${floor(abs(minutes) / 60) * 100 + (abs(minutes) % 60)}`.padStart(4, "0");
  const name = host.native("intl.date.zone_title", zone[0], time);
  return `${toUTCString(wallClock(time)).slice(-12, -4)} GMT${minutes < 0 ? "-" : "+"}${digits} (${name})`;
}

function replace(name, method) {
  defineProperty(method, "name", { value: name });
  defineProperty(method, "length", { value: prototype[name].length });
  prototype[name] = method;
}

function getter(read) {
  return {
    method() {
      return read(getTime(this));
    },
  }.method;
}

function setter(field) {
  const set = prototype[`setUTC${field}`];
  return {
    method(...args) {
      const time = getTime(this);
      // First, since a valueOf could use the scratch date.
      for (let i = 0; i < args.length && i < set.length; i++) args[i] = +args[i];
      const wall = apply(set, wallClock(time), args);
      return setTime(this, fromLocal(field === "FullYear" ? wall : wall + cycles * CYCLE));
    },
  }.method;
}

function install() {
  for (const field of ["FullYear", "Month", "Date", "Day", "Hours", "Minutes", "Seconds", "Milliseconds"]) {
    const get = uncurried(prototype[`getUTC${field}`]);
    const perCycle = field === "FullYear" ? 400 : 0;
    replace(`get${field}`, getter((time) => get(wallClock(time)) + perCycle * cycles));
    if (field !== "Day") replace(`set${field}`, setter(field));
  }
  const texts = {
    toDateString: dateText,
    toTimeString: timeText,
    toString: (time) => `${dateText(time)} ${timeText(time)}`,
  };
  for (const [name, text] of Object.entries(texts)) {
    replace(name, getter((time) => (time === time ? text(time) : "Invalid Date")));
  }
  replace("getTimezoneOffset", getter((time) => 0 - trunc(offsetAt(time) / 60_000)));

  const { getFullYear, setFullYear, toString } = prototype;
  const legacy = {
    getYear() {
      return apply(getFullYear, this, []) - 1900;
    },
    setYear(year) {
      year = trunc(year);
      return apply(setFullYear, this, [year >= 0 && year < 100 ? year + 1900 : year]);
    },
  };
  for (const [name, method] of Object.entries(legacy)) replace(name, method);

  useLocalTime({
    __proto__: null,
    toString,
    fromLocal,
    fromFields: (fields) => fromLocal(apply(UTC, undefined, fields)),
  });
  isInstalled = true;
}

// As in Node, a zone that is unknown means UTC. Unlike there, the user is told.
exports.setZone = (setting = "") => {
  const found = setting === "" ? UNIVERSAL : host.native("intl.date.zone_of_setting", setting);
  if (found === null) {
    host.log("warn", `process.env.TZ: '${setting}' is no time zone, so UTC is used. Name one such as 'Asia/Tokyo'.`);
  }
  const chosen = found ?? UNIVERSAL;
  if (chosen[0] === zone[0]) return;
  if (!isInstalled) install();
  host.timeZone = zone = chosen;
  spans = new Map();
  from = until = 0;
};
