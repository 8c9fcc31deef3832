"""The pages of the manual, and the code in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def read(page):
    return page.read_text(encoding="utf-8")


def prose(page):
    return _FENCED.sub("", read(page))


def blocks(page, language):
    """Each block's code, after as many empty lines as make its line numbers those of the page."""
    text = read(page)
    return [
        "\n" * text.count("\n", 0, each.start(2)) + each[2] for each in _FENCED.finditer(text) if each[1] == language
    ]
