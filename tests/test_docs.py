"""The documentation's examples run, and its links lead somewhere."""

import re
import shutil
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def examples(page):
    """Each ```python block, padded so that a traceback gives its line in the page."""
    text = page.read_text(encoding="utf-8")
    blocks = re.finditer(r"^ *```python\n(.*?)^ *```$", text, re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, block.start(1)) + textwrap.dedent(block[1]) for block in blocks]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if examples(page)])
def test_examples_run_in_order(name, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "scenes", tmp_path / "scenes")
    monkeypatch.chdir(tmp_path)
    variables = {"__name__": "__main__"}
    for example in examples(PAGES[name]):
        exec(compile(example, PAGES[name], "exec"), variables)


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_to_files_and_their_headings(name):
    page = PAGES[name]
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for file, heading in re.findall(r'(?:\]\(|src=")(?!\w+:)([^)#"\s]*)#?([^)"\s]*)', prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not heading or heading in anchors(target), f"{file}#{heading}"
