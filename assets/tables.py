#!/usr/bin/env python3
"""Brings the tables of NCCL's ABIs, NCCL's variables and libtpu's pins up to the newest wheels.

Each table in src/model/data has a kept part, whose rows name their own sources, and below it a
part that this script writes. Only the wheels that the tables lack are downloaded, with pip. They
are read as archives, and never installed.
"""
import argparse
import os
import re
import struct
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

DATA = Path(__file__).resolve().parent.parent / "src/model/data"
MARKER = "# assets/tables.py writes the rows below"

NCCL_PACKAGES = ("nvidia-nccl-cu12", "nvidia-nccl-cu13")
FRAMEWORKS = ("jax", "torch-xla")
# The variables' table has one row of this name, which holds the newest NCCL that it covers.
COVERS = "covers"

# pip lists only the releases that have a wheel for one Python and platform, so these are spelt out.
PYTHONS = [f"3.{minor}" for minor in range(10, 16)]
PLATFORMS = ["manylinux2014_x86_64"] + [f"manylinux_2_{minor}_x86_64" for minor in range(17, 50)]

# A name may follow other data with no NUL between. After a space, it is a macro that ends a message.
VARIABLE = re.compile(rb"(?<! )(NCCL_[A-Z0-9_]+)\0")
NET_PLUGIN = re.compile(rb"ncclNetPlugin_v([0-9]+)\0")

Row = list[str]
Numbers = tuple[int, ...]


def numbers(version: str) -> Numbers:
    return tuple(int(part) for part in version.split("."))


@dataclass
class Table:
    path: Path
    # The lines down to the marker, which stay as they are.
    kept: list[str]
    written: list[Row]

    @classmethod
    def load(cls, name: str, afresh: bool) -> "Table":
        path = DATA / name
        lines = path.read_text().splitlines()
        markers = [index for index, line in enumerate(lines) if line.startswith(MARKER)]
        if len(markers) != 1:
            sys.exit(f"{path} must have one line that starts with {MARKER!r}")
        end = markers[0] + 1
        written = [] if afresh else [line.split("\t") for line in lines[end:]]
        return cls(path, lines[:end], written)

    def rows(self) -> list[Row]:
        return [line.split("\t") for line in self.kept if not line.startswith("#")] + self.written

    def save(self) -> None:
        lines = self.kept + ["\t".join(row) for row in self.written]
        self.path.write_text("\n".join(lines) + "\n")


@dataclass(frozen=True)
class Release:
    package: str
    version: str
    # A Python that it has a wheel for.
    python: str


def pip(arguments: list[str], python: str) -> subprocess.CompletedProcess[str]:
    target = ["--only-binary=:all:", f"--python-version={python}", *(f"--platform={name}" for name in PLATFORMS)]
    command = [sys.executable, "-m", "pip", *arguments, *target]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def releases(package: str) -> list[Release]:
    """A package's final releases, oldest first."""
    found: dict[Numbers, Release] = {}
    complaint = ""
    for python in PYTHONS:
        listing = pip(["index", "versions", package], python)
        available = re.search(r"^Available versions: (.*)$", listing.stdout, re.MULTILINE)
        if available is None:
            complaint = listing.stderr.strip()
            continue
        for version in available[1].split(", "):
            if re.fullmatch(r"[0-9]+(\.[0-9]+)+", version):
                found.setdefault(numbers(version), Release(package, version, python))
    if not found:
        sys.exit(f"pip lists no release of {package}:\n{complaint}")
    return [found[version] for version in sorted(found)]


def read_member(release: Release, pattern: str, cache: Path) -> bytes:
    """The one file in a release's wheel whose path matches the pattern."""
    print(f"reading {release.package} {release.version}", file=sys.stderr)
    folder = cache / f"{release.package}-{release.version}"
    if not any(folder.glob("*.whl")):
        download = pip(["download", "--no-deps", f"--dest={folder}", f"{release.package}=={release.version}"], release.python)
        if download.returncode != 0:
            sys.exit(f"pip cannot download {release.package} {release.version}:\n{download.stderr.strip()}")
    path = min(folder.glob("*.whl"))
    with zipfile.ZipFile(path) as wheel:
        names = [name for name in wheel.namelist() if re.fullmatch(pattern, name)]
        if len(names) != 1:
            sys.exit(f"{path} has {len(names)} files that match {pattern}, not one")
        return wheel.read(names[0])


def newest_nccl_of_each_series() -> list[Release]:
    by_series: dict[Numbers, Release] = {}
    for package in NCCL_PACKAGES:
        for release in releases(package):
            version = numbers(release.version)
            newest = by_series.get(version[:2])
            if newest is None or numbers(newest.version) < version:
                by_series[version[:2]] = release
    return [by_series[series] for series in sorted(by_series)]


def read_only_data(library: bytes) -> bytes:
    """The .rodata section of a 64-bit ELF file. Its debugging sections name enums that look like variables."""
    if not library.startswith(b"\x7fELF\x02\x01"):
        sys.exit("the wheel's libnccl.so.2 is no 64-bit little-endian ELF file")
    (table,) = struct.unpack_from("<Q", library, 0x28)
    entry_size, count, names_index = struct.unpack_from("<HHH", library, 0x3A)
    # Each entry gives the offset of the section's name, and then the section's own offset and size.
    sections = [struct.unpack_from("<I20xQQ", library, table + index * entry_size) for index in range(count)]
    names = sections[names_index][1]
    for name, offset, size in sections:
        if library.startswith(b".rodata\0", names + name):
            return library[offset : offset + size]
    sys.exit("the wheel's libnccl.so.2 has no .rodata section")


def abi_row(release: Release, strings: bytes) -> Row:
    abis = sorted({int(abi) for abi in NET_PLUGIN.findall(strings)})
    if not abis or abis != list(range(abis[0], abis[-1] + 1)):
        sys.exit(f"NCCL {release.version} names the plugin ABIs {abis}, which the table cannot hold as one range")
    series = ".".join(release.version.split(".")[:2])
    return [series, series, str(abis[0]), str(abis[-1])]


def update_nccl(abis: Table, variables: Table, cache: Path) -> None:
    # The row that the last run wrote comes after the kept one, and stands for a newer release.
    covered = max(numbers(row[1]) for row in variables.rows() if row[0] == COVERS)
    for release in newest_nccl_of_each_series():
        version = numbers(release.version)
        if version <= covered:
            continue
        strings = read_only_data(read_member(release, r".*/libnccl\.so\.2", cache))
        if f"NCCL version {release.version}+".encode() not in strings:
            sys.exit(f"the library in {release.package} {release.version} does not state that version")

        row = abi_row(release, strings)
        listed = [old for old in abis.rows() if numbers(old[0]) <= version[:2] <= numbers(old[1])]
        if not listed:
            abis.written.append(row)
        elif listed[0][2:] != row[2:]:
            sys.exit(f"NCCL {release.version} accepts the ABIs {row[2]} to {row[3]}, unlike its series in {abis.path}")

        names = {name.decode() for name in VARIABLE.findall(strings)}
        if "NCCL_DEBUG" not in names:
            sys.exit(f"NCCL {release.version} no longer holds its variables' names as plain strings")
        new_names = names - {old[0] for old in variables.rows()}
        earlier = [old for old in variables.written if old[0] != COVERS]
        variables.written = sorted(earlier + [[name, release.version] for name in new_names])
        variables.written.append([COVERS, release.version])


def pin_row(release: Release, metadata: str) -> Row:
    def required(pattern: str) -> re.Match[str]:
        found = re.search(f"^Requires-Dist: {pattern}$", metadata, re.MULTILINE)
        if found is None:
            sys.exit(f"{release.package} {release.version} has no requirement that matches {pattern}")
        return found

    libtpu = required(r"""libtpu ?==([0-9.*]+) ?; extra == ["']tpu["']""")[1]
    minimum_jaxlib = required(r"jaxlib\b[^;\n]*>=([0-9.]+)[^;\n]*")[1] if release.package == "jax" else "-"
    return [release.package, release.version, minimum_jaxlib, "libtpu", libtpu]


def update_pins(pins: Table, cache: Path) -> None:
    for framework in FRAMEWORKS:
        listed = {numbers(row[1]) for row in pins.rows() if row[0] == framework}
        for release in releases(framework):
            version = numbers(release.version)
            if version > min(listed) and version not in listed:
                metadata = read_member(release, r"[^/]*\.dist-info/METADATA", cache)
                pins.written.append(pin_row(release, metadata.decode()))
    pins.written.sort(key=lambda row: (row[0], numbers(row[1])))


def main() -> None:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default=caches / "goldiff-wheels", help="where wheels are kept (default: %(default)s)")
    parser.add_argument("--afresh", action="store_true", help="drop the rows that earlier runs wrote, and read their wheels again")
    arguments = parser.parse_args()

    abis = Table.load("nccl-abis.tsv", arguments.afresh)
    variables = Table.load("nccl-variables.tsv", arguments.afresh)
    pins = Table.load("libtpu-pins.tsv", arguments.afresh)
    update_nccl(abis, variables, arguments.cache)
    update_pins(pins, arguments.cache)
    # Nothing is saved until every wheel has been read, so a failure leaves the tables as they were.
    for table in (abis, variables, pins):
        table.save()


if __name__ == "__main__":
    main()
