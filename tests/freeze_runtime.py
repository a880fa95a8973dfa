"""`python -m tests.freeze_runtime N` makes computerd/isolate/js runtime N. See docs/runtimes.md."""

import sys
import zipfile

from computerd.isolate import runtimes


def freeze(version):
    with zipfile.ZipFile(runtimes.FOLDER / f"{version}.zip", "w") as archive:
        for name, text in runtimes.working_sources().items():
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED, 9)
    print(f'For RELEASED: {version}: "{runtimes.digest(runtimes.released_sources(version))}"')


if __name__ == "__main__":
    freeze(int(sys.argv[1]))
