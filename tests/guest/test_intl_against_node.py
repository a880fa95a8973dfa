"""Intl on generated locales, options and values, compared with Node."""

import json
import random

import pytest

from tests.guest.node_agreement import assert_agrees

LOCALES = """en-US en-GB en-IN en-AU en-CA de-DE de-CH fr-FR fr-CA es-ES es-MX it pt-BR pt-PT nl sv-SE da nb
fi pl cs ru uk tr el he ar ar-EG fa hi bn th vi id ja-JP zh-CN zh-TW xx de-u-co-phonebk en-u-nu-deva"""
ZONES = """UTC America/New_York america/los_angeles Europe/London Europe/Berlin Asia/Kolkata Asia/Tokyo
Etc/GMT+5 Australia/Lord_Howe Asia/Kathmandu America/Sao_Paulo Pacific/Auckland US/Central Europe/Dublin
GMT"""
WIDTHS = ["long", "short", "narrow"]
DIGITS = ["numeric", "2-digit"]
STYLES = ["full", "long", "medium", "short"]
LETTERS = [
    *"aAbcCdehiIlnoOsuvwyzZäÄåáæçéÉèıİłñöøßüž 0129-_.,'аЯёαאب中文あアｱ한😀\0\ud800",
    "ch",
    "aa",
    "e\u0301",
]


def some(rng, chance, **choices):
    return {name: rng.choice(values) for name, values in choices.items() if rng.random() < chance}


def arguments(rng, options):
    return f"{json.dumps(rng.choice(LOCALES.split()))}, {json.dumps(options)}"


def number(rng):
    if rng.random() < 0.2:
        return rng.choice(
            [
                "0",
                "-0",
                "1",
                "2",
                "NaN",
                "Infinity",
                "-Infinity",
                "0.5",
                "2.5",
                "1.005",
                "999999.5",
                "1e21",
                "5e-324",
                "1.7e308",
            ]
        )
    return repr(round(rng.uniform(-1, 3) * 10 ** rng.randint(-3, 13), rng.randint(0, 6)))


def text(rng):
    return "".join(rng.choices(LETTERS, k=rng.randint(0, 4)))


def number_options(rng):
    units = [
        "byte",
        "celsius",
        "kilometer-per-hour",
        "liter",
        "day",
        "percent",
        "megabit-per-second",
        "foot-per-acre",
    ]
    return {
        "currency": rng.choice(["USD", "EUR", "JPY", "GBP", "inr", "KWD", "CHF", "BRL", "XYZ"]),
        "unit": rng.choice(units),
        **some(rng, 0.7, style=["decimal", "percent", "currency", "currency", "unit"]),
        **some(
            rng,
            0.2,
            currencyDisplay=["code", "symbol", "narrowSymbol", "name"],
            currencySign=["standard", "accounting"],
            unitDisplay=WIDTHS,
            notation=["compact", "compact", "scientific", "engineering"],
            compactDisplay=["short", "long"],
            signDisplay=["never", "always", "exceptZero", "negative"],
            useGrouping=[True, False, "min2", "always", "auto"],
            minimumFractionDigits=range(4),
            maximumFractionDigits=range(7),
            roundingMode=[
                "ceil",
                "floor",
                "expand",
                "trunc",
                "halfCeil",
                "halfFloor",
                "halfTrunc",
                "halfEven",
            ],
        ),
        **some(
            rng,
            0.08,
            minimumIntegerDigits=range(5),
            minimumSignificantDigits=range(1, 4),
            maximumSignificantDigits=range(1, 8),
            roundingPriority=["morePrecision", "lessPrecision"],
            trailingZeroDisplay=["stripIfInteger"],
            numberingSystem=["arab", "latn", "hanidec"],
        ),
    }


def numbers(rng):
    given = arguments(rng, number_options(rng))
    big = rng.randint(-(10**30), 10**30)
    yield f"({number(rng)}).toLocaleString({given})"
    yield f"new Intl.NumberFormat({given}).formatToParts({number(rng)})"
    yield f"[{big}n, '{big}.0051'].map(Intl.NumberFormat({given}).format)"
    places = rng.randint(0, 3)
    stepped = {"roundingIncrement": rng.choice([2, 5, 25, 50, 100]), "minimumFractionDigits": places}
    yield f"({number(rng)}).toLocaleString({arguments(rng, stepped | {'maximumFractionDigits': places})})"


def number_ranges(rng):
    given = arguments(rng, number_options(rng))
    yield f"new Intl.NumberFormat({given}).formatRange({number(rng)}, {number(rng)})"


def date_options(rng):
    options = some(rng, 0.8, timeZone=ZONES.split()) | some(rng, 0.2, hourCycle=["h11", "h12", "h23", "h24"])
    options |= some(
        rng,
        0.06,
        calendar=["gregory", "japanese", "buddhist", "persian", "hebrew", "islamic-umalqura", "roc"],
        numberingSystem=["arab", "latn"],
    )
    if rng.random() < 0.3:
        return options | some(rng, 0.7, dateStyle=STYLES, timeStyle=STYLES)
    chance = rng.choice([0.1, 0.5, 0.9])
    zone_names = ["short", "long", "shortOffset", "longOffset", "shortGeneric", "longGeneric"]
    options |= some(rng, chance, weekday=WIDTHS, year=DIGITS, month=DIGITS + WIDTHS, day=DIGITS)
    options |= some(rng, rng.choice([0, chance]), hour=DIGITS, minute=DIGITS, second=DIGITS)
    options |= some(rng, 0.08, era=WIDTHS, dayPeriod=WIDTHS, fractionalSecondDigits=[1, 2, 3])
    if "hour" in options and "minute" not in options:  # patch releases of CLDR 48 differ on "13h UTC"
        return options
    return options | some(rng, 0.25, timeZoneName=zone_names)


def instant(rng):
    first_year, last_year = rng.choice([(2000, 2030), (2000, 2030), (1850, 2100), (-270000, 270000)])
    return round((rng.uniform(first_year, last_year) - 1970) * 365.25 * 86_400_000)


def dates(rng):
    method = rng.choice(["toLocaleString", "toLocaleDateString", "toLocaleTimeString"])
    yield f"new Date({instant(rng)}).{method}({arguments(rng, date_options(rng))})"
    formatter = f"new Intl.DateTimeFormat({arguments(rng, date_options(rng))})"
    yield f"{formatter}.formatToParts({instant(rng)})"
    # Node reads a pattern's literal text as if it were fields, so only the rest is compared.
    fields = '["locale", "calendar", "numberingSystem", "timeZone", "hourCycle", "hour12", "dateStyle"]'
    yield f"JSON.stringify({formatter}.resolvedOptions(), {fields})"


def date_ranges(rng):
    start = rng.randint(0, 17 * 10**11)
    method = rng.choice(["formatRange", "formatRangeToParts"])
    formatter = f"new Intl.DateTimeFormat({arguments(rng, date_options(rng))})"
    yield f"{formatter}.{method}({start}, {start + 10 ** rng.randint(2, 11)})"


def collation(rng):
    options = some(
        rng,
        0.3,
        sensitivity=["base", "accent", "case", "variant"],
        numeric=[True, False],
        caseFirst=["upper", "lower", "false"],
        ignorePunctuation=[True],
        usage=["sort", "search"],
    )
    given = arguments(rng, options)
    yield f"{json.dumps([text(rng) for _ in range(25)])}.sort((a, b) => a.localeCompare(b, {given}))"
    yield f"new Intl.Collator({given}).compare({json.dumps(text(rng))}, {json.dumps(text(rng))})"
    yield f"new Intl.Collator({given}).resolvedOptions()"


def phrases(rng):
    plural = some(rng, 0.4, type=["ordinal"], minimumFractionDigits=[1, 2], maximumSignificantDigits=[1, 3])
    rules = f"new Intl.PluralRules({arguments(rng, plural)})"
    yield f"[{rng.randint(0, 25)}, {number(rng)}].map((n) => {rules}.select(n))"
    yield f"{rules}.selectRange({rng.randint(0, 3)}, {rng.randint(4, 25)})"
    method = rng.choice(["format", "formatToParts"])
    given = arguments(rng, some(rng, 0.6, type=["conjunction", "disjunction", "unit"], style=WIDTHS))
    items = rng.choices(["a", "Isabel", "ocho", "😀", "שם", "b c"], k=rng.randint(0, 7))
    yield f"new Intl.ListFormat({given}).{method}({json.dumps(items)})"
    given = arguments(rng, some(rng, 0.6, numeric=["auto"], style=WIDTHS))
    amount = rng.choice([rng.randint(-3, 3), number(rng)])
    unit = rng.choice(["year", "quarters", "month", "week", "day", "days", "hour", "minute", "seconds"])
    yield f"new Intl.RelativeTimeFormat({given}).{method}({amount}, '{unit}')"


def names_and_text(rng):
    kind, codes = rng.choice(
        [
            ("language", "fr en-GB zh-Hant pt-BR nl-BE qqq"),
            ("region", "US DE GB 419 QQ"),
            ("script", "Latn Cyrl Hans"),
            ("currency", "USD EUR JPY QQQ"),
            ("calendar", "gregory japanese roc nothing"),
            ("dateTimeField", "year weekOfYear dayPeriod timeZoneName hours"),
        ]
    )
    options = {"type": kind} | some(rng, 0.4, style=WIDTHS, fallback=["none"], languageDisplay=["standard"])
    yield f"new Intl.DisplayNames({arguments(rng, options)}).of('{rng.choice(codes.split())}')"
    given = arguments(rng, some(rng, 0.7, granularity=["word", "sentence"]))
    sample = json.dumps(text(rng) + rng.choice(["It's 3.5. Go! 👨‍👩‍👧🇩🇪", "今日は晴れです。", "สวัสดีครับ", ""]))
    yield f"[...new Intl.Segmenter({given}).segment({sample})]"
    yield f"new Intl.Segmenter({given}).segment({sample}).containing({rng.randint(-1, 12)})"
    method = rng.choice(["toLocaleUpperCase", "toLocaleLowerCase"])
    yield f"{json.dumps(text(rng) + 'iIİάΣ')}.{method}('{rng.choice(['tr', 'az', 'lt', 'el', 'de-DE'])}')"


def tags(rng):
    pieces = [
        ["en", "EN", "zh", "iw", "sh", "deu", "no", "tl", "sr", "en_US"],
        ["", "", "-hant", "-Latn"],
        ["", "-us", "-TW", "-DD", "-419"],
        ["", "", "", "", "-1996", "-fonipa-1996", "-1996-1996"],
        ["", "", "-u-kn-true", "-u-nu-thai-ca-buddhist", "-u-hc-h23", "-t-ja", "-u"],
        ["", "", "-x-mine"],
    ]
    tag = json.dumps("".join(map(rng.choice, pieces)))
    yield f"Intl.getCanonicalLocales([{tag}, 'en'])"
    yield f"Intl.DateTimeFormat.supportedLocalesOf([{tag}, 'xx'])"
    yield f"new Intl.DateTimeFormat({tag}, {{ hour: 'numeric' }}).resolvedOptions()"
    locale = f"new Intl.Locale({tag}, {json.dumps(some(rng, 0.2, region=['ch'], hourCycle=['h12']))})"
    yield f"[{locale}].flatMap((l) => [`${{l}}`, l.baseName, l.script, l.region, l.calendar, l.numeric])"
    yield f"[{locale}.maximize().baseName, {locale}.minimize().baseName]"


GENERATORS = [numbers, number_ranges, dates, date_ranges, collation, phrases, names_and_text, tags]


def generate(generator, seed, rounds):
    rng = random.Random(seed)
    return [source for _ in range(rounds) for source in generator(rng)]


@pytest.mark.parametrize("generator", GENERATORS)
async def test_generated_calls_agree_with_node(js, node, generator):
    versions = node("console.log(JSON.stringify(process.versions))")
    if not (versions["node"].startswith("20.") and versions.get("cldr", "").startswith("48")):
        pytest.skip("needs Node 20 with CLDR 48: other versions word things differently")
    await assert_agrees(js, node, generate(generator, seed=1, rounds=120))
