"""Intl and the toLocale methods: fixed answers, refusals, and independence from the host."""

import json
from datetime import datetime
from importlib.resources import files
from zoneinfo import ZoneInfo

import pytest

DAY = 'new Date("2024-03-05T00:07:09Z")'

ANSWERS = {
    "(1234567.891).toLocaleString()": "1,234,567.891",
    "(1234567.891).toLocaleString('en-IN')": "12,34,567.891",
    "(1.005).toLocaleString('en', { maximumFractionDigits: 2 })": "1.01",
    "(2.5).toLocaleString('en', { maximumFractionDigits: 0 })": "3",
    "(-0).toLocaleString()": "-0",
    "(10n ** 21n + 1n).toLocaleString('de')": "1.000.000.000.000.000.000.001",
    "Intl.NumberFormat().format('9007199254740993.5')": "9,007,199,254,740,993.5",
    "Intl.NumberFormat().format('1e999999999')": "∞",
    "(1234.5).toLocaleString('de-DE', { style: 'currency', currency: 'EUR' })": "1.234,50\xa0€",
    "(999999).toLocaleString('en', { notation: 'compact' })": "1M",
    "Intl.NumberFormat('en', { maximumSignificantDigits: 3 }).resolvedOptions().maximumFractionDigits": None,
    f"{DAY}.toLocaleString()": "3/5/2024, 12:07:09 AM",
    f"{DAY}.toLocaleDateString('default', {{ month: 'long' }})": "March",
    f"{DAY}.toLocaleTimeString('en-US', {{ hour12: false }})": "00:07:09",
    f"{DAY}.toLocaleTimeString('en-GB', {{ hour12: true }})": "12:07:09 am",
    f"{DAY}.toLocaleTimeString('en', {{ timeZone: 'US/Eastern', timeStyle: 'long' }})": "7:07:09 PM EST",
    f"{DAY}.toLocaleTimeString('en', {{ timeZone: '+05:30', timeStyle: 'long' }})": "5:37:09 AM GMT+5:30",
    f"{DAY}.toLocaleTimeString('en', {{ timeZone: '-00:30' }})": "11:37:09 PM",
    "new Date('1500-03-05').toLocaleDateString()": "3/5/1500",
    "new Date(8.64e15).toLocaleString('sv', { timeZone: 'America/New_York' })": "275760-09-12 20:00:00",
    "new Date(1.56e12).toLocaleDateString('zh-u-ca-chinese', { dateStyle: 'long' })": "2019己亥年五月初六",
    "new Date(NaN).toLocaleString()": "Invalid Date",
    "Intl.DateTimeFormat('es', { month: 'long', day: '2-digit' }).resolvedOptions()": {
        "locale": "es",
        "calendar": "gregory",
        "numberingSystem": "latn",
        "timeZone": "UTC",
        "month": "long",
        "day": "2-digit",
    },
    "['b', 'C', 'É', 'a', 'f'].sort((x, y) => x.localeCompare(y)).join('')": "abCÉf",
    "['de', 'sv'].map((locale) => 'ä'.localeCompare('z', locale))": [-1, 1],
    "['', '-u-co-phonebk'].map((extension) => 'ä'.localeCompare('ad', `de${extension}`))": [-1, 1],
    "['__proto__', 'constructor', '10', '9'].sort(Intl.Collator('en', { numeric: true }).compare)": [
        "__proto__",
        "9",
        "10",
        "constructor",
    ],
    "['é'.repeat(5000).localeCompare('f'), 'ﷺ'.repeat(999).localeCompare('ﷺ'.repeat(998))]": [-1, 1],
    "'i'.repeat(300).toLocaleUpperCase('tr')": "İ" * 300,
    "[1234, null, [5000]].toLocaleString('de')": "1.234,,5.000",
    "new Uint16Array([1000, 2]).toLocaleString()": "1,000,2",
    "[1, 2, 3, 11].map((n) => new Intl.PluralRules('en', { type: 'ordinal' }).select(n)).join()": (
        "one,two,few,other"
    ),
    "new Intl.ListFormat('es').format(['a', 'b', 'c', 'd', 'Isabel'])": "a, b, c, d e Isabel",
    "new Intl.RelativeTimeFormat('en').format(-0, 'days')": "0 days ago",
    "new Intl.DisplayNames('de', { type: 'region' }).of('us')": "Vereinigte Staaten",
    "[...new Intl.Segmenter().segment('👨‍👩‍👧e\\u0301')].length": 2,
    "Intl.getCanonicalLocales(['IW-il', 'he-IL'])": ["he-IL"],
    "new (class extends Intl.NumberFormat {})('de').format(1e4)": "10.000",
    "Intl.supportedValuesOf('timeZone').includes('Europe/Paris')": True,
}

# Each call, with the class of its error and a word that the message must hold.
REFUSALS = {
    "(1).toLocaleString('en_US')": ("RangeError", "en_US"),
    "(1).toLocaleString('en-x' + '-a'.repeat(1e6))": ("RangeError", "locale"),
    "(1).toLocaleString('en', { style: 'currency' })": ("TypeError", "Currency"),
    "(1).toLocaleString('en', { style: 'money' })": ("RangeError", "money"),
    "(1).toLocaleString('en', { style: 'unit', unit: 'parsec' })": ("RangeError", "parsec"),
    "(1).toLocaleString('en', { maximumFractionDigits: 101 })": ("RangeError", "maximumFractionDigits"),
    "(1).toLocaleString('en', { numberingSystem: 'roman' })": ("Error", "roman"),
    "Number.prototype.toLocaleString.call('1')": ("TypeError", ""),
    "Intl.NumberFormat().formatRangeToParts(1, 2)": ("Error", "formatRangeToParts"),
    f"{DAY}.toLocaleString('en', {{ timeZone: 'Mars/Olympus' }})": ("RangeError", "Mars/Olympus"),
    f"{DAY}.toLocaleString('en', {{ timeZone: '../zones' }})": ("RangeError", "../zones"),
    f"{DAY}.toLocaleString('en-u-ca-iso8601')": ("Error", "iso8601"),
    f"{DAY}.toLocaleString('en', {{ dateStyle: 'long', hour: 'numeric' }})": ("TypeError", "hour"),
    "Intl.DateTimeFormat().format(NaN)": ("RangeError", "Invalid time value"),
    "new Intl.ListFormat().format([1])": ("TypeError", "not a string"),
    "new Intl.Locale('en').textInfo": ("Error", "textInfo"),
}


async def test_answers(js):
    answers = await js(f"[{','.join(ANSWERS)}]")
    assert dict(zip(ANSWERS, answers, strict=True)) == ANSWERS


@pytest.mark.parametrize("source", REFUSALS)
async def test_a_refusal_names_its_cause(js, source):
    name, message = await js(f"try {{ {source} }} catch (error) {{ return [error.name, error.message] }}")
    assert name == REFUSALS[source][0]
    assert REFUSALS[source][1] in message


async def test_changed_options_are_not_served_from_a_cache(js):
    assert await js("""
        const options = Object.create({ numeric: false, minimumFractionDigits: 1 });
        const locales = ["en"];
        const use = () => ["10".localeCompare("9", locales, options), (1).toLocaleString(locales, options)];
        const before = use();
        Object.assign(options, { numeric: true, minimumFractionDigits: 2 });
        locales[0] = "de";
        [before, use()]
    """) == [[-1, "1.0"], [1, "1,00"]]


async def test_order_survives_dropping_the_sort_keys(js):
    assert await js("""
        const { compare } = Intl.Collator("en", { numeric: true });
        const word = (i) => `${i}`.padEnd(1990, "x");
        let wrong = 0;
        for (let i = 0; i < 9000; i++) wrong += compare(word(i), word(i + 1)) !== -1;
        [wrong, compare(word(1), word(0))]
    """) == [0, 1]


@pytest.mark.parametrize("name", ["undefined", "'longOffset'"])
async def test_every_zone_follows_the_tzdata_package(js, name):
    root = files("tzdata")
    zones = [zone for zone in root.joinpath("zones").read_text().split() if zone != "Factory"]
    seconds = [-1_000_000_000, 1_720_000_000, 1_830_000_000]
    shown = await js(f"""{json.dumps(zones)}.map((timeZone) => {seconds}.map((time) => new Date(time * 1000)
        .toLocaleString("sv", {{ timeZone, timeZoneName: {name} }}).slice(0, 19)))""")
    for zone, times in zip(zones, shown, strict=True):
        with root.joinpath("zoneinfo", zone).open("rb") as file:
            rules = ZoneInfo.from_file(file)
        assert times == [f"{datetime.fromtimestamp(time, rules):%Y-%m-%d %H:%M:%S}" for time in seconds], zone


async def test_the_host_does_not_show_and_a_restart_changes_nothing(start_daemon):
    daemon = start_daemon(env={"TZ": "Asia/Tokyo", "LANG": "sv_SE.UTF-8", "LC_ALL": "sv_SE.UTF-8"})
    async with daemon.connect() as client:
        first = (
            await client.workspace("w")
            .repl("s")
            .eval(f"""
            const clock = Intl.DateTimeFormat("xx", {{ second: "numeric", fractionalSecondDigits: 3 }});
            const seen = [{DAY}.toLocaleString("xx"), (1e4).toLocaleString(), "ä".localeCompare("z")];
            seen.push(clock.format());
            seen""")
        )
    assert first.value[:3] == ["3/5/2024, 12:07:09 AM", "10,000", -1]
    daemon.restart()
    async with daemon.connect() as client:
        assert (await client.workspace("w").repl("s").eval("seen")).value == first.value


async def test_the_week_of_a_locale_is_nodes(js, node):
    code = "['en-US', 'en-GB', 'de', 'ar-EG', 'he', 'fa', 'hi'].map((tag) => new Intl.Locale(tag).weekInfo)"
    assert await js(code) == node(f"console.log(JSON.stringify({code}))")
