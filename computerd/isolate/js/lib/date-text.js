// Dates that are not plain ISO. The engine reads them, but makes something of an impossible month or
// day where Node refuses: "0000-00-00" and "3/32/2024" must be invalid.

const MONTH_NAME = /(?<![a-z])(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)/i;
const TIME_AND_ZONE = /(?<!\d)\d\d?:\d[\d:.,]*(?:\s*[ap]m)?(?:\s*[+-][\d:]+)?|(?:gmt|utc?)[+-][\d:]+|\(.*/gi;
const LOWER_CASE_ISO = /^\d{4}-\d\d-\d\dt/;

const upTo = (digits, most) => Number(digits) >= 1 && Number(digits) <= most;

function isPossible(text) {
  const date = text.replace(TIME_AND_ZONE, " ");
  const [first = "1", second = "1", third = "1"] = date.match(/\d+/g) ?? [];
  const startsWithYear = first.length > 3 || !upTo(first, 31);
  if (MONTH_NAME.test(date)) return !startsWithYear || upTo(second, 31);
  return startsWithYear ? upTo(second, 12) && upTo(third, 31) : upTo(first, 12) && upTo(second, 31);
}

exports.parse = (text, engineParse) => {
  const time = engineParse(LOWER_CASE_ISO.test(text) ? text.toUpperCase() : text);
  return Number.isNaN(time) || isPossible(text) ? time : NaN;
};
