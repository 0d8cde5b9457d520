#!/usr/bin/env python3
"""Takes AsyncAPI documents and catalogs through `catalog export` and `catalog import`.

A document is imported first. Each catalog must pass `check`, lint without a crash, export as
YAML and JSON that the official parser accepts, and come back from both with the same tables.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

PARSER = Path(__file__).with_name("parse.js")
SECONDS = 120
KINDS = ("vpn", "catalog", "domain", "event", "application", "queue", "policy")
REFUSED = {
    "solace-shipping-0.2.2.yaml": (
        "line 67, /components/schemas/Order/",
        "line 70, /components/schemas/Order/",
        "is broken",
    ),
    "solace-retail-till.yml": ("line 76, /components/schemas/", "nothing is ever fetched"),
}


class Failure(Exception):
    """What a file did wrong."""


def run(*command: str | Path, codes: tuple[int, ...] = (0,)) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command, capture_output=True, text=True, timeout=SECONDS, check=False)
    if done.returncode not in codes:
        words = " ".join(map(str, command[:4]))
        raise Failure(f"`{words}` ended with {done.returncode}:\n{done.stderr}")
    return done


def is_within(written: Any, read: Any) -> bool:
    """Whether all that a table said came back. Defaults may have been spelled out beside it."""
    if isinstance(written, dict):
        return isinstance(read, dict) and all(
            is_within(value, read[key]) if key in read else is_default(key, value)
            for key, value in written.items()
        )
    if isinstance(written, list):
        return len(written) == len(read) and all(map(is_within, written, read))
    return bool(written == read)


def is_default(key: str, value: Any) -> bool:
    defaults = {
        "vpn": "default",
        "state": "released",
        "preset": "domain-object-verb",
        "type": "text",
        "access": "exclusive",
        "check_payloads": True,
    }
    return not value and value is not False or defaults.get(key) == value


def tables(catalog: Path) -> dict[str, list[dict[str, Any]]]:
    """A file's tables, with its events in order and their schemas as values."""
    file = tomllib.loads(catalog.read_text())
    for event in file.get("event", []):
        # A schema in YAML comes back as JSON, and is compared as part of the two exports.
        if (name := event.pop("schema", None)) and not name.endswith((".yaml", ".yml")):
            event["schema_content"] = (catalog.parent / name).read_text()
        if event.get("schema_content", "").lstrip().startswith("{"):
            event["schema_content"] = json.dumps(json.loads(event["schema_content"]), sort_keys=True)
    file.get("event", []).sort(key=lambda event: (event["name"], event["topic"]))
    return {kind: file[kind] for kind in KINDS if kind in file}


def check_refusal(binary: Path, document: Path) -> None:
    said = run(binary, "catalog", "import", document, codes=(1,)).stderr
    # Errors are wrapped to a terminal's width.
    bare = "".join(said.replace("│", "").split())
    for words in REFUSED[document.name]:
        if words.replace(" ", "") not in bare:
            raise Failure(f"its refusal lacks {words!r}:\n{said}")


def check_round_trip(binary: Path, source: Path, folder: Path) -> list[Path]:
    """Returns the exports, for the parser."""
    catalog, exports = source, []
    if source.suffix != ".toml":
        catalog = folder / "imported.toml"
        catalog.write_text(run(binary, "catalog", "import", source).stdout)
    run(binary, "catalog", "lint", catalog, codes=(0, 1))
    for suffix, flags in (("yaml", ()), ("json", ("--json",))):
        export, again = folder / f"export.{suffix}", folder / f"from-{suffix}.toml"
        export.write_text(run(binary, "catalog", "export", catalog, *flags).stdout)
        imported = run(binary, "catalog", "import", export)
        again.write_text(imported.stdout)
        if imported.stderr:
            raise Failure(f"its export is not all carried over:\n{imported.stderr}")
        run(binary, "check", again)
        before, after = tables(catalog), tables(again)
        for kind in KINDS:
            if not is_within(before.get(kind, []), after.get(kind, [])):
                raise Failure(f"[[{kind}]] changed from\n{before.get(kind)}\nto\n{after.get(kind)}")
        if catalog != source and catalog.read_text() != imported.stdout:
            raise Failure("it imports differently after an export")
        if run(binary, "catalog", "export", again, *flags).stdout != export.read_text():
            raise Failure("it exports differently after an import")
        exports.append(export)
    for number, application in enumerate(tables(catalog).get("application", [])):
        export, name = folder / f"application-{number}.yaml", application["name"]
        export.write_text(run(binary, "catalog", "export", catalog, "--application", name).stdout)
        run(binary, "catalog", "import", export)
        exports.append(export)
    return exports


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=lambda text: Path(text).absolute())
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()
    failures, exports = 0, []
    with tempfile.TemporaryDirectory() as scratch:
        for number, source in enumerate(arguments.files):
            folder = Path(scratch, f"{number}-{source.stem}")
            folder.mkdir()
            try:
                if source.name in REFUSED:
                    check_refusal(arguments.binary, source)
                else:
                    exports += check_round_trip(arguments.binary, source, folder)
            except Failure as failure:
                failures += 1
                print(f"{source}: {failure}", file=sys.stderr)
        parsed = subprocess.run(["node", PARSER, *exports], timeout=SECONDS, check=False)
    verdict = "refuses some of" if parsed.returncode else "accepts all"
    print(f"{len(arguments.files)} files, {failures} failed; the parser {verdict} {len(exports)} exports")
    return 1 if failures or parsed.returncode else 0


if __name__ == "__main__":
    sys.exit(main())
