"""A released runtime never changes. docs/runtimes.md says what to do when one of these fails.

The wide fixtures check what old sessions compute. These notice a change that no fixture happens to meet.
"""

import hashlib
import json
import tomllib

from computerd.isolate import fingerprint, runtimes
from tests.daemons import ROOT

# Every runtime runs on these. Change the digest once you have made sure that old runtimes behave as they did.
SHARED_PYTHON = (
    "natives/**/*.py",
    "transform/*.py",
    "typescript/**/*.js",
    "typescript/*.py",
    "diagnose/type_arguments.py",
    "columns.py",
    "compiler.py",
    "driver.py",
    "values.py",
    "libm.js",
)
SHARED_PYTHON_DIGEST = "50b2dc139fb72e81"
BUNDLES = {
    "npm/punycode-2.js": "3eec56334b473ffe",
    "npm/readable-stream-4.js": "2098341f9e90bc2d",
    "npm/sucrase-3.js": "8cc16245176dfa98",
    "npm/web-streams-4.js": "02b3d7b660f276b6",
}
PINNED_LIBRARIES = {
    "quickjs-ng==0.18.0.2",
    "tree-sitter-javascript==0.25.0",
    "ada-url==4.0.0",
    "brotli==1.2.1",
    "icu4py==1.2.0",
    "tzdata==2026.6",
    "webencodings==0.6.1",
    "zlib-ng==1.1.0",
}


def digest(texts):
    return hashlib.sha256(json.dumps(texts, sort_keys=True).encode()).hexdigest()[:16]


def test_the_archives_are_as_they_were_released():
    archives = [int(path.stem) for path in runtimes.FOLDER.glob("*.zip")]
    assert {each: runtimes.digest(runtimes.released_sources(each)) for each in archives} == runtimes.RELEASED


def test_the_working_javascript_has_been_frozen():
    assert runtimes.digests(runtimes.working_sources()) == runtimes.RELEASED


def test_the_python_that_guests_can_observe_is_as_it_was_reviewed():
    folder = runtimes.JS.parent
    files = [file for pattern in SHARED_PYTHON for file in folder.glob(pattern)]
    assert digest({str(file.relative_to(folder)): file.read_text() for file in files}) == SHARED_PYTHON_DIGEST


def test_the_bundles_are_as_they_were_released():
    assert {name: digest(text) for name, text in runtimes.bundles().items()} == BUNDLES


def test_the_libraries_that_guests_can_observe_stay_pinned():
    required = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert {each for each in required if each.partition("==")[0] in fingerprint.LIBRARIES} == PINNED_LIBRARIES
