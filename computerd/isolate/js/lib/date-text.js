// Reads a date as V8 does, quirks included. The engine's own reader accepts much the same texts, but takes
// many of them for another instant: "08:15:00-03:00" loses its time, and "-0300" becomes a year.
//
// First comes as much of the ISO format as there is. After that each token is given to the day, the time or
// the offset, by what stands next to it and by which of them still has room.

const { UTC } = Date;
const { abs, floor } = Math;

const MAX_TIME = 8.64e15;
const MAX_OFFSET_SECONDS = 2 ** 31 - 1;
const GREGORIAN_CYCLE = 146_097 * 86_400_000;
const MAX_DIGITS = 9; // the rest of a number is ignored

const MONTHS = { __proto__: null };
"jan feb mar apr may jun jul aug sep oct nov dec".split(" ").forEach((name, i) => (MONTHS[name] = i + 1));
const HALF_DAYS = { __proto__: null, am: 0, pm: 12 };
const ZONE_HOURS = {
  __proto__: null,
  ...{ z: 0, ut: 0, utc: 0, gmt: 0 },
  ...{ edt: -4, est: -5, cdt: -5, cst: -6, mdt: -6, mst: -7, pdt: -7, pst: -8 },
};

// Any character from "A" on is a letter, unless it is a space. Only a space is not also a line's end.
const LETTER = String.raw`(?:[^\0-@\s]|[\u2028\u2029])`;
const TOKEN = new RegExp(String.raw`\d+|${LETTER}+|[^]`, "g");
const SPACE = /^[^\S\u2028\u2029]/;
const ISO_DAY = /^(\d{4}|[+-]\d{6})(?!\d)(?:-(0[1-9]|1[0-2])(?!\d)(?:-(0[1-9]|[12]\d|3[01])(?!\d)|(-))?|(-))?/;
const ISO_SEPARATOR = new RegExp(`^[tT](?!${LETTER})`);
const ISO_TIME = /^t(\d\d):(\d\d)(?::(\d\d)(?:\.(\d+))?)?(?:(z)|([+-])([01]\d|2[0-3]):?([0-5]\d))?$/i;

const isDigits = (token) => token >= "0" && token < ":";
const isSign = (token) => token === "+" || token === "-";
const isDay = (number) => number >= 1 && number <= 31;
const numberOf = (digits) => +(digits.length > MAX_DIGITS ? digits.replace(/^0+/, "").slice(0, MAX_DIGITS) : digits);
const millisecondsOf = (digits) =>
  digits.length <= MAX_DIGITS ? +`${digits}00`.slice(0, 3) : floor(numberOf(digits) / 1e6);

class Reading {
  day = []; // up to three numbers, as written
  namedMonth;
  isIso = false;
  time = []; // hour, minute, second, millisecond
  halfDay;
  sign; // undefined for local time
  offsetHours;
  offsetMinutes;

  // Returns the text that is left, or undefined if the date is invalid.
  readIso(text) {
    const found = ISO_DAY.exec(text);
    if (found === null) return text;
    if (found[1] === "-000000") return text.slice(7);
    this.day = [+found[1]];
    for (let i = 2; i <= 3 && found[i] !== undefined; i++) this.day[i - 1] = +found[i];
    const rest = text.slice(found[0].length);
    if (found[4] ?? found[5]) return rest;
    if (rest === "") this.setZone(0);
    else if (!ISO_SEPARATOR.test(rest)) return rest;
    else if (!this.readIsoTime(rest)) return undefined;
    this.isIso = true;
    return "";
  }

  readIsoTime(text) {
    const found = ISO_TIME.exec(text);
    if (found === null) return false;
    const [, hour, minute, second = "0", fraction = "0", utc, sign, hours, minutes] = found;
    this.time = [+hour, +minute, +second, millisecondsOf(fraction)];
    if (utc) this.setZone(0);
    if (sign) this.setOffset(sign, +hours, +minutes);
    return hour !== "24" || +fraction === 0;
  }

  setZone(hours) {
    this.setOffset(hours < 0 ? "-" : "+", abs(hours), 0);
  }

  setOffset(sign, hours, minutes) {
    this.sign = sign === "-" ? -1 : 1;
    this.offsetHours = hours;
    this.offsetMinutes = minutes;
  }

  timeTakes(number) {
    const { length } = this.time;
    return length === 3 ? number < 1000 : (length === 1 || length === 2) && number < 60;
  }

  endTime(number) {
    const { time } = this;
    if (time.length < 4) time[time.length] = number;
    while (time.length < 4) time[time.length] = 0;
  }

  // Each of these three is given the position after its token. It returns where to go on, or -1 if invalid.
  readNumber(number, tokens, at) {
    const { day, time } = this;
    if (tokens[at] === ":") {
      const isDoubled = tokens[at + 1] === ":";
      if (time.length > (isDoubled ? 0 : 3)) return -1;
      time[time.length] = number;
      if (isDoubled) time[1] = 0;
      return isDoubled || tokens[at + 1] === "." ? at + 2 : at + 1;
    }
    const hasPoint = tokens[at] === ".";
    const next = tokens[hasPoint ? ++at : at];
    if (hasPoint && this.timeTakes(number)) {
      if (!isDigits(next)) return -1;
      time[time.length] = number;
      this.endTime(millisecondsOf(next));
      return at + 1;
    }
    if (this.sign !== undefined && this.offsetMinutes === undefined && number < 60) {
      this.offsetMinutes = number;
      return at;
    }
    if (this.timeTakes(number)) {
      this.endTime(number);
      return next === undefined || isSign(next) || next === "Z" || next === "z" || SPACE.test(next) ? at : -1;
    }
    if (day.length === 3) return -1;
    day[day.length] = number;
    return next === "-" ? at + 1 : at;
  }

  readWord(token, tokens, at, afterNumber) {
    const word = token.toLowerCase();
    const month = MONTHS[word.slice(0, 3)];
    if (month !== undefined) {
      this.namedMonth = month;
      return tokens[at] === "-" ? at + 1 : at;
    }
    if (word in HALF_DAYS && this.time.length > 0) this.halfDay = HALF_DAYS[word];
    else if (word in ZONE_HOURS && afterNumber) this.setZone(ZONE_HOURS[word]);
    else if (afterNumber || isDigits(tokens[at])) return -1; // other words may only lead, as a weekday does
    return at;
  }

  readOffset(sign, tokens, at) {
    const digits = isDigits(tokens[at]) ? tokens[at++] : "";
    const number = numberOf(digits);
    if (tokens[at] === ":") this.setOffset(sign, number, undefined);
    else if (digits === "" || digits.length > 4) return -1;
    else if (digits.length <= 2) this.setOffset(sign, number, 0);
    else this.setOffset(sign, floor(number / 100), number % 100);
    return at;
  }

  readLoose(text) {
    const tokens = text.match(TOKEN) ?? [];
    let afterNumber = this.day.length > 0;
    for (let at = 0; at < tokens.length; ) {
      const token = tokens[at++];
      if (token === " ") continue;
      if (isDigits(token)) {
        afterNumber = true;
        at = this.readNumber(numberOf(token), tokens, at);
      } else if (token >= "A") {
        if (token.length > 1 || !SPACE.test(token)) at = this.readWord(token, tokens, at, afterNumber);
      } else if (token === "(") {
        for (let depth = 1; depth > 0 && at < tokens.length; at++) {
          depth += tokens[at] === "(" ? 1 : tokens[at] === ")" ? -1 : 0;
        }
      } else if (isSign(token) && (this.time.length > 0 || (this.offsetHours === 0 && this.offsetMinutes === 0))) {
        at = this.readOffset(token, tokens, at);
      } else if (afterNumber && (isSign(token) || token === ")")) {
        return false;
      }
      if (at < 0) return false;
    }
    return true;
  }

  // A part that is missing counts as 1, which is why a date with no year is in 2001.
  midnight() {
    const { 0: first, 1: second = 1, 2: third = 1 } = this.day;
    const yearLeads = this.isIso || !isDay(first);
    let year, month, day;
    if (this.namedMonth === undefined) {
      year = yearLeads ? first : third;
      month = yearLeads ? second : first;
      day = yearLeads ? third : second;
    } else {
      year = yearLeads ? first : second;
      month = this.namedMonth;
      day = yearLeads ? second : first;
    }
    if (first === undefined || month < 1 || month > 12 || !isDay(day)) return NaN;
    if (!this.isIso && year >= 0 && year < 100) year += year < 50 ? 2000 : 1900;
    // Date.UTC has its own idea of small years, and refuses a day that an offset would bring into range.
    const cycles = floor(year / 400) - 5;
    return UTC(year - cycles * 400, month - 1, day) + cycles * GREGORIAN_CYCLE;
  }

  sinceMidnight() {
    const { 0: written = 0, 1: minute = 0, 2: second = 0, 3: millisecond = 0 } = this.time;
    if (minute > 59 || second > 59 || millisecond > 999 || (this.halfDay !== undefined && written > 12)) return NaN;
    const hour = this.halfDay === undefined ? written : (written % 12) + this.halfDay;
    const time = ((hour * 60 + minute) * 60 + second) * 1000 + millisecond;
    return time <= 86_400_000 ? time : NaN;
  }

  instant(fromLocal) {
    const wall = this.midnight() + this.sinceMidnight();
    if (this.sign === undefined) return fromLocal === undefined ? wall : fromLocal(wall);
    const seconds = (this.offsetHours * 3600 + (this.offsetMinutes ?? 0) * 60) >>> 0;
    return seconds > MAX_OFFSET_SECONDS ? NaN : wall - this.sign * seconds * 1000;
  }
}

// `fromLocal` gives the instant for a wall-clock time. Without it, local time is UTC.
exports.parse = (text, fromLocal) => {
  const end = text.indexOf("\0");
  const reading = new Reading();
  const rest = reading.readIso(end < 0 ? text : text.slice(0, end));
  const time = rest !== undefined && reading.readLoose(rest) ? reading.instant(fromLocal) : NaN;
  return abs(time) <= MAX_TIME ? time : NaN;
};
