"""A process that makes untrusted images fit for a model. `mcp_server/images.py` runs it.

It reads a list of images on its input, and writes one `Picture` for each. An image that takes too much time
or memory ends the process, which harms nobody else.
"""

import contextlib
import io
import os
import resource
import signal
import sys
import warnings
from pathlib import Path
from xml.etree import ElementTree

import msgpack
import resvg_py
from PIL import Image, ImageOps, UnidentifiedImageError

from computerd import memfd
from computerd.confinement import readable_paths
from computerd.isolate.sandbox import landlock, privileges

MAX_BYTES = 3_750_000  # 5 MB as base64. A larger one can make a model's API refuse the whole conversation.
MAX_EDGE = 2000  # pixels. APIs refuse more once a conversation has many images.
MIN_SVG_EDGE = 800
MAX_PIXELS = 150_000_000
MAX_SECONDS = 10
MAX_MEMORY_BYTES = 2 << 30
ACCEPTED = ("PNG", "JPEG", "GIF", "WEBP")
CONVERTED = ("BMP", "TIFF", "AVIF")
FONT_FOLDERS = [Path("/usr/share/fonts"), Path("/usr/local/share/fonts")]
# The file that shows a family to be installed, in order of preference.
SANS = {
    "LiberationSans-Regular.ttf": "Liberation Sans",
    "DejaVuSans.ttf": "DejaVu Sans",
    "NotoSans-Regular.ttf": "Noto Sans",
}
MONO = {"LiberationMono-Regular.ttf": "Liberation Mono", "DejaVuSansMono.ttf": "DejaVu Sans Mono"}
SVG_NAMESPACE = "http://www.w3.org/2000/svg"
Picture = tuple[str, bytes, str]  # its MIME type, or empty if it has failed; its bytes, if changed; a remark


def main() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(OSError):  # without Landlock, `_self_contained` still keeps files out
        privileges.forbid_new_privileges()
        landlock.restrict([*readable_paths(), *filter(Path.is_dir, FONT_FOLDERS)])
    warnings.simplefilter("ignore")
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # it refuses at twice this
    for is_svg, data in msgpack.unpackb(sys.stdin.buffer.read()):
        signal.alarm(MAX_SECONDS)
        sys.stdout.buffer.write(msgpack.packb(_prepared(data, is_svg)))
        sys.stdout.buffer.flush()


def _prepared(data: bytes, is_svg: bool) -> Picture:
    try:
        if not is_svg:
            return _raster(data)
        mime_type, changed, _ = _raster(drawn := _drawn(data))
        return mime_type, changed or drawn, ""
    except Image.DecompressionBombError:
        return "", b"", f"it has over {MAX_PIXELS:,} pixels"
    except UnidentifiedImageError:
        return "", b"", "it is broken, or of an unknown format"
    except Exception as error:  # decoders raise all kinds
        return "", b"", f"it is broken ({str(error)[:200] or type(error).__name__})"


def _open(data: bytes) -> Image.Image:
    is_common = data[:2] in (b"\x89P", b"\xff\xd8", b"GI")  # the rest load slowly
    return Image.open(io.BytesIO(data), formats=ACCEPTED[:3] if is_common else ACCEPTED + CONVERTED)


def _raster(data: bytes) -> Picture:
    _open(data).verify()
    image = _open(data)
    kind, (width, height) = image.format, image.size
    is_plain = kind in ACCEPTED and image.mode != "CMYK" and not getattr(image, "is_animated", False)
    if is_plain and max(width, height) <= MAX_EDGE and len(data) <= MAX_BYTES:
        image.load()
        return f"image/{str(kind).lower()}", b"", ""
    remark = "only its first frame is shown" * getattr(image, "is_animated", False)
    image.draft(None, (MAX_EDGE, MAX_EDGE))
    if image.mode.startswith("I;16"):
        image = image.convert("I").point(lambda value: value * (1 / 256))
    if image.mode not in ("L", "RGB", "RGBA") or "transparency" in image.info:
        image = image.convert("RGBA" if image.has_transparency_data else "L" if image.mode == "1" else "RGB")
    image.thumbnail((MAX_EDGE, MAX_EDGE))
    ImageOps.exif_transpose(image, in_place=True)
    if max(width, height) > MAX_EDGE:
        remark = f"scaled down from {width}x{height} to {image.width}x{image.height}"
    if kind != "JPEG" and len(png := _saved(image, "PNG", compress_level=3)) <= MAX_BYTES:
        return "image/png", png, remark
    flat = Image.new("RGB", image.size, "white")
    flat.paste(image, mask=image if image.mode == "RGBA" else None)
    jpegs = (_saved(flat, "JPEG", quality=quality) for quality in (85, 60, 30))
    return "image/jpeg", next(each for each in jpegs if len(each) <= MAX_BYTES), remark


def _saved(image: Image.Image, kind: str, **options: int) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def _self_contained(data: bytes) -> str:
    """The renderer would open any other link as a file of the host. It has no means to reach a network."""
    text = data.strip()
    if b"xlink:" in text and b"xmlns:xlink" not in text:  # as in HTML, where none needs declaring
        text = text.replace(b"<svg", b'<svg xmlns:xlink="http://www.w3.org/1999/xlink"', 1)
    root = ElementTree.fromstring(text.replace(b"&nbsp;", b"&#160;"))
    for element in root.iter():
        if not element.tag.startswith("{"):
            element.tag = f"{{{SVG_NAMESPACE}}}{element.tag}"
        for name, link in list(element.attrib.items()):
            if name.rpartition("}")[2] == "href" and not link.startswith(("#", "data:")):
                del element.attrib[name]
    return ElementTree.tostring(root, encoding="unicode")


def _drawn(data: bytes) -> bytes:
    source = _self_contained(data)
    installed = {name for folder in FONT_FOLDERS for _, _, names in os.walk(folder) for name in names}
    sans = next((family for name, family in SANS.items() if name in installed), None)
    files, sans = ([], sans) if sans else _pillows_font()
    mono = next((family for name, family in MONO.items() if name in installed), sans)
    edge = min(max(_declared_edge(source), MIN_SVG_EDGE), MAX_EDGE)
    return resvg_py.svg_to_bytes(
        source,
        background="white",
        width=edge,
        height=edge,  # it fits the drawing within both
        dpi=96,
        skip_system_fonts=True,
        font_dirs=[str(folder) for folder in FONT_FOLDERS if folder.is_dir()],
        font_files=files,
        font_family=sans,
        serif_family=sans,  # also stands in for any family that is missing
        sans_serif_family=sans,
        cursive_family=sans,
        fantasy_family=sans,
        monospace_family=mono,
    )


def _declared_edge(source: str) -> int:
    _, root = next(ElementTree.iterparse(io.StringIO(source), ["start"]))
    box = root.get("viewBox", "").replace(",", " ").split()[2:]
    for sizes in [root.get(name, "").removesuffix("px") for name in ("width", "height")], box:
        with contextlib.suppress(ValueError, OverflowError):
            return int(max(map(float, sizes)))
    return 0


def _pillows_font() -> tuple[list[str], str]:
    """For a host with no fonts. It has little beyond ASCII."""
    from PIL import ImageFont

    font = ImageFont.load_default(10)
    assert isinstance(font, ImageFont.FreeTypeFont)
    descriptor = memfd.holding(font.font_bytes)
    return [f"/proc/self/fd/{descriptor}"], str(font.getname()[0])


if __name__ == "__main__":
    main()
