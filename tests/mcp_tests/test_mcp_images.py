"""Images on their way to a model."""

import base64
import io
import json
import random
import struct
import subprocess
import sys
import zlib

import msgpack
from PIL import Image

from tests.mcp_tests.helpers import calls_in

READ = "const read = (path) => require('fs').readFileSync(path);"


def picture(size=(4, 4), color="red", kind="PNG"):
    file = io.BytesIO()
    Image.new("1" if color == 1 else "RGB", size, color).save(file, kind)
    return file.getvalue()


def noise(edge, seed):
    file = io.BytesIO()
    pixels = random.Random(seed).randbytes(3 * edge * edge)
    Image.frombytes("RGB", (edge, edge), pixels).save(file, "PNG", compress_level=0)
    return file.getvalue()


def images_in(parts):
    return [base64.b64decode(part.data) for part in parts if part.type == "image"]


def opened(data):
    return Image.open(io.BytesIO(data)).convert("RGB")


def text_in(parts):
    return "\n".join(part.text for part in parts if part.type == "text")


async def test_images_come_back_as_they_are_and_answers_stay_small(connect, ws):
    pictures = [noise(950, seed) for seed in range(3)] + [picture(color=(n, 0, 0)) for n in range(8)]
    for n, data in enumerate(pictures):
        await ws.fs.write_file(str(n), data)
    async with connect(structured=True) as model:
        calls, shown = [("eval", {"code": READ + "for (let n = 0; n < 11; n++) display(read(`${n}`))"})], []
        while calls:
            result = await model.client.call_tool(*calls[0])
            assert len(result.model_dump_json()) < 10 << 20 and len(images_in(result.content)) <= 8
            shown += images_in(result.content)
            calls = calls_in(result.structured_content["text"])
        assert shown == pictures
        assert images_in(await model.call("read_file", path="3")) == pictures[3:4]


async def test_an_image_that_a_model_would_refuse_is_mended_or_named(connect, ws):
    header = b"IHDR" + struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0)
    files = {
        "wide": picture((9000, 90), 1),
        "heavy": noise(1200, 0),
        "cut": noise(50, 0)[:-2000],
        "cut.jpg": picture((300, 300), kind="JPEG")[:-200],
        "bomb": picture()[:12] + header + struct.pack(">I", zlib.crc32(header)) + picture()[33:],
        "signature": picture()[:8],
    }
    for name, data in files.items():
        await ws.fs.write_file(name, data)
    async with connect() as model:
        parts = await model.call(
            "eval", code=f"{READ} {json.dumps(list(files))}.forEach((p) => display(read(p)))"
        )
        wide, heavy = images_in(parts)
        assert opened(wide).size == (2000, 20) and "scaled down from 9000x90" in text_in(parts)
        assert opened(heavy).size == (1200, 1200) and len(heavy) <= 3_750_000
        assert text_in(parts).count("not shown, as it is broken") == 3
        assert "over 150,000,000 pixels" in await model("read_file", path="bomb", fails=True)


async def test_a_tools_image_is_displayed_in_any_shape(connect, ws):
    await ws.fs.write_file("a", picture(kind="GIF"))
    code = f"""{READ} const data = read("a"), mimeType = "image/gif", blob = data.toString("base64");
        display({{ type: "image", mimeType, data }});
        display(["See:", {{ type: "resource", uri: "x:a", mimeType, data }}]);
        display({{content: [{{type: "image", mimeType, data: blob}}, {{type: "text", text: "Caption"}}]}});
        display({{ type: "resource", resource: {{ uri: "x:a", mimeType, blob }} }});
        display.png({{ type: "image", mimeType: "image/png", data }});
        display({{ type: "image", mimeType: "image/png", data: new Uint8Array(3) }})"""
    async with connect() as model:
        parts = await model.call("eval", code=code)
    assert images_in(parts) == [picture(kind="GIF")] * 5
    assert {part.mime_type for part in parts if part.type == "image"} == {"image/gif"}
    assert all(each in text_in(parts) for each in ('["See:","[image 1]"]', "Caption", "not shown"))


async def test_an_svg_is_drawn_with_its_text_and_without_host_files(connect, tmp_path):
    decoy = tmp_path / "decoy.png"
    decoy.write_bytes(picture())
    inner = f'<svg xmlns="http://www.w3.org/2000/svg"><image href="{decoy}" width="99" height="99"/></svg>'
    links = [
        decoy,
        f"file://{decoy}",
        f"data:image/svg+xml;base64,{base64.b64encode(inner.encode()).decode()}",
    ]
    chart = '<svg viewBox="0 0 200 100"><rect width="20" height="20" fill="blue"/>{}</svg>'
    label = chart.format('<text x="50" y="60" font-family="No Such Font" font-size="40">Sales</text>')
    prying = chart.format("".join(f'<image xlink:href="{link}" width="99" height="99"/>' for link in links))
    entity = f'<!DOCTYPE svg [<!ENTITY x SYSTEM "{decoy}">]>' + chart.format("<text>&x;</text>")
    async with connect() as model:
        parts = await model.call("eval", code=f"{json.dumps([label, prying, entity])}.forEach(display.svg)")
        labelled, pried = ({color for _, color in opened(data).getcolors(9999)} for data in images_in(parts))
        assert opened(images_in(parts)[0]).size == (800, 400)
        assert (0, 0, 0) in labelled and pried == {(0, 0, 255), (255, 255, 255)}
        assert "not shown" in text_in(parts)
        assert await model.pages(*calls_in(text_in(parts))[0]) == label
        assert (
            images_in(await model.call("eval", code=f"display({json.dumps(label)})")) == images_in(parts)[:1]
        )


def test_text_is_drawn_on_a_host_without_fonts():
    script = """if True:
        from computerd import picture_worker as worker
        worker.FONT_FOLDERS.clear()
        worker.main()"""
    svg = b'<svg width="99" height="30"><text y="20" font-family="Arial">Sales</text></svg>'
    done = subprocess.run(
        [sys.executable, "-c", script], input=msgpack.packb([(True, svg)]), capture_output=True
    )
    assert opened(msgpack.unpackb(done.stdout)[1]).getextrema()[0] == (0, 255)
