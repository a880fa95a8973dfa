"""Names the fields of ICU's formatted values as formatToParts does."""

from computerd.isolate.natives.intl.icu import Handle, Span, c, call, create, declare, ffi

declare("""
    const char16_t *ufmtval_getString(void *, int *, int *);
    int8_t ufmtval_nextPosition(void *, void *, int *);
    void *ucfpos_open(int *);
    void ucfpos_close(void *);
    int ucfpos_getCategory(void *, int *);
    int ucfpos_getField(void *, int *);
    void ucfpos_getIndexes(void *, int *, int *, int *);
""")

# The keys are values of UDateFormatField.
DATE_FIELDS = {
    field: name
    for name, fields in {
        "era": (0,),
        "year": (1, 18, 20),
        "month": (2, 26),
        "day": (3,),
        "hour": (4, 5, 15, 16),
        "minute": (6,),
        "second": (7,),
        "fractionalSecond": (8,),
        "weekday": (9, 19, 25),
        "dayPeriod": (14, 35, 36),
        "timeZoneName": (17, 23, 24, 29, 31, 32, 33),
        "yearName": (30,),
        "relatedYear": (34,),
    }.items()
    for field in fields
}
_NUMBER_FIELDS = {
    0: "integer",
    1: "fraction",
    2: "decimal",
    3: "exponentSeparator",
    4: "exponentMinusSign",
    5: "exponentInteger",
    6: "group",
    7: "currency",
    8: "percentSign",
    10: "sign",
    11: "unit",
    12: "compact",
}
_RANGE_SIDES = {0: "startRange", 1: "endRange"}
# The keys are values of UFieldCategory.
_FIELDS = {1: DATE_FIELDS, 2: _NUMBER_FIELDS, 3: {1: "element"}, 0x1005: _RANGE_SIDES}


def text_of(value: Handle) -> str:
    length = ffi.new("int *")
    units = call(c.ufmtval_getString, value, length)
    return str(ffi.unpack(units, length[0]))


def text_and_spans(value: Handle) -> tuple[str, list[Span]]:
    """Spans of a UFormattedValue may nest, as a group separator does in an integer."""
    start, end = ffi.new("int *"), ffi.new("int *")
    position = create(c.ucfpos_open, c.ucfpos_close)
    spans = []
    while call(c.ufmtval_nextPosition, value, position):
        names = _FIELDS.get(call(c.ucfpos_getCategory, position), {})
        if name := names.get(call(c.ucfpos_getField, position)):
            call(c.ucfpos_getIndexes, position, start, end)
            spans.append((name, start[0], end[0]))
    return text_of(value), spans
