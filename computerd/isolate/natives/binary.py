"""Loops over bytes that are too slow in the guest."""


def compare(left: bytes, right: bytes) -> int:
    return (left > right) - (left < right)


def find(haystack: bytes, needle: bytes, backwards: bool) -> int:
    if not backwards:
        return haystack.find(needle)
    # `rfind` is quadratic on repetitive input; `find` is not.
    found = haystack[::-1].find(needle[::-1])
    return found if found < 0 else len(haystack) - len(needle) - found


def swap(data: bytes, width: int) -> bytes:
    """Reverse each group of `width` bytes."""
    swapped = bytearray(len(data))
    for index in range(width):
        swapped[index::width] = data[width - 1 - index :: width]
    return bytes(swapped)
