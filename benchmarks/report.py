"""Puts tables between the markers of docs/performance.md."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from venvs import ROOT

PAGE = ROOT / "docs" / "performance.md"
CHART = ROOT / "docs" / "images" / "speed.svg"


def check_markers(page: Path, names: Iterable[str]) -> None:
    text = page.read_text()
    if missing := [name for name in names if len(_part(name).findall(text)) != 1]:
        pairs = "\n".join(" ".join(_markers(name)) for name in missing)
        raise SystemExit(f"{page} needs each of these pairs once, where its table goes:\n{pairs}")


def rewrite(page: Path, parts: Mapping[str, str]) -> None:
    check_markers(page, parts)
    text = page.read_text()
    for name, part in parts.items():
        before, after = _part(name).split(text)
        start, end = _markers(name)
        text = f"{before}{start}\n\n{part}\n\n{end}{after}"
    page.write_text(text)


def _markers(name: str) -> tuple[str, str]:
    return f"<!-- bench:{name} -->", f"<!-- /bench:{name} -->"


def _part(name: str) -> re.Pattern[str]:
    return re.compile(".*?".join(map(re.escape, _markers(name))), re.DOTALL)
