"""The example project, and raw files for it to move."""

import os
import random
import shutil
import time
from pathlib import Path

from ruamel.yaml import YAML

import parcelflow
from parcelflow.model.errors import UsageError

_FIRST_EXAMPLE = (
    "include/installation.yaml",
    "dags/parcelflow_dags.py",
    "dags/parcelflow_errors.py",
    "dags/transformations/raw_distribution.yaml",
)
_RUNS, _FILES_PER_RUN = range(101, 111), 6


def write_project(folder: Path, *, every_example: bool) -> None:
    package = Path(parcelflow.__file__).parent
    # A wheel carries the examples; an editable install finds them in its checkout.
    source = package / "examples" if (package / "examples").is_dir() else package.parents[1]
    every = [path for top in ("dags", "include") for path in (source / top).rglob("*.*") if path.suffix != ".pyc"]
    names = [path.relative_to(source) for path in every] if every_example else list(map(Path, _FIRST_EXAMPLE))
    for name in (*names, Path("data")):
        if (folder / name).exists():
            raise UsageError(f"{folder / name} exists already; choose another folder")
    try:
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / name, folder / name)
        write_raw_files(folder)
    except OSError as error:
        raise UsageError(f"cannot write {error.filename}: {error.strerror}") from None


def write_raw_files(folder: Path) -> None:
    """Write the samples, and the roots of the example's storage elements. Nothing else ever creates a root."""
    for element in YAML(typ="safe").load(folder / _FIRST_EXAMPLE[0])["storage"].values():
        (folder / element["url"]).mkdir(parents=True, exist_ok=True)
    generator, an_hour_ago = random.Random(0), time.time() - 3600
    for run in _RUNS:
        directory = folder / "data/buffer/exp/raw" / str(run)
        directory.mkdir(parents=True)
        for number in range(1, _FILES_PER_RUN + 1):
            path = directory / f"{number:04}.raw"
            path.write_bytes(generator.randbytes(generator.randrange(100_000, 300_000)))
            os.utime(path, (an_hour_ago, an_hour_ago))


if __name__ == "__main__":
    write_raw_files(Path())
