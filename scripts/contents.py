#!/usr/bin/env python3
"""Say what a binary that is built on this machine is made of.

    contents.py licenses FOLDER   write the licence of the project, and those of everything that is linked in
    contents.py sbom              print a CycloneDX bill of materials

Both follow Cargo's graph for this platform, without the crates that only tests or build scripts use.
"""

import json
import platform
import shutil
import subprocess
import sys
import tomllib
from collections import defaultdict
from pathlib import Path
from typing import Any

Json = dict[str, Any]

ROOT = Path(__file__).resolve().parent.parent
LICENSE_FILES = ("license", "licence", "copying", "notice", "unlicense")
# Debian and Ubuntu have the first two, and Fedora has the folder.
GLIBC_LICENSES = ("usr/share/doc/libc6/copyright", "usr/share/common-licenses/LGPL-2.1", "usr/share/licenses/glibc/*")


def output(*command: str) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def linked_crates() -> list[Json]:
    """The project's own crate comes first."""
    host = output("rustc", "--print", "host-tuple")
    metadata = json.loads(output("cargo", "metadata", "--locked", "--format-version=1", f"--filter-platform={host}"))
    packages = {(package["name"], f"v{package['version']}"): package for package in metadata["packages"]}
    # Unlike the metadata, the tree leaves out what only the features of the tests pull in.
    tree = output("cargo", "tree", "--locked", "--edges=normal,no-proc-macro", "--prefix=none")
    own, *others = dict.fromkeys((line.split()[0], line.split()[1]) for line in tree.splitlines())
    return [packages[key] for key in [own, *sorted(others)]]


def glibc_version() -> str | None:
    name, version = platform.libc_ver()
    return version if name == "glibc" else None


def license_texts(crate: Json) -> list[str]:
    """A crate that wraps a C library has that library's licence further down."""
    files = sorted(Path(crate["manifest_path"]).parent.rglob("*"))
    found = [file for file in files if file.name.lower().startswith(LICENSE_FILES) and file.is_file()]
    return [file.read_text(errors="replace").strip() for file in found if file.suffix != ".rs"]


def crate_notices(crates: list[Json]) -> str:
    """Each text stands once, under the names of the crates that have it."""
    names_by_text = defaultdict(list)
    for crate in crates:
        without_file = f"The package has no licence file. Its source is at {crate['repository']}."
        for text in dict.fromkeys(license_texts(crate) or [without_file]):
            names_by_text[text].append(f"{crate['name']} {crate['version']} ({crate['license']})")
    rule = "=" * 80
    return "".join("\n".join([rule, *names, rule, "", text, "", ""]) for text, names in names_by_text.items())


def write_licenses(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(ROOT / "LICENSE", folder / "LICENSE")
    (folder / "crates.txt").write_text(crate_notices([crate for crate in linked_crates() if crate["source"]]))
    of_rust = Path(output("rustc", "--print", "sysroot"), "share/doc/rust/COPYRIGHT-library.html")
    if of_rust.exists():
        shutil.copyfile(of_rust, folder / "rust.html")
    else:
        print("Warning: the notices of Rust's standard library are missing; rustup's Rust has them", file=sys.stderr)
    if version := glibc_version():
        texts = [file.read_text() for pattern in GLIBC_LICENSES for file in sorted(Path("/").glob(pattern))]
        system = platform.freedesktop_os_release()["PRETTY_NAME"]
        notice = (
            f"The binary holds the GNU C Library {version}, from {system}, under the LGPL 2.1 or later.\n"
            "`make build` in the source of helm-operator links it with another copy of that library.\n"
        )
        (folder / "glibc.txt").write_text("\n".join([notice, *texts]))


def component(kind: str, name: str, version: str, expression: str, checksum: str | None = None) -> Json:
    url = f"pkg:{kind}/{name}@{version.replace('+', '%2B')}"
    # Old crates write a slash where SPDX has OR.
    licenses = [{"expression": " OR ".join(part.strip() for part in expression.split("/"))}]
    hashes = {"hashes": [{"alg": "SHA-256", "content": checksum}]} if checksum else {}
    return {"type": "library", "name": name, "version": version, "purl": url, "licenses": licenses, **hashes}


def sbom() -> Json:
    locked = tomllib.loads((ROOT / "Cargo.lock").read_text())["package"]
    checksums = {(package["name"], package["version"]): package.get("checksum") for package in locked}
    own, *components = [
        component(
            "cargo", crate["name"], crate["version"], crate["license"], checksums[crate["name"], crate["version"]]
        )
        for crate in linked_crates()
    ]
    components.append(component("generic", "rust", output("rustc", "--version").split()[1], "MIT OR Apache-2.0"))
    if version := glibc_version():
        components.append(component("generic", "glibc", version, "LGPL-2.1-or-later"))
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": {"component": {**own, "type": "application"}},
        "components": components,
    }


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["licenses", folder]:
            write_licenses(Path(folder))
        case ["sbom"]:
            print(json.dumps(sbom(), indent=2))
        case _:
            sys.exit(__doc__)
