"""The manual: its `bash` and `python` blocks run, and its links lead somewhere.

Blocks marked `sh` install things, or need the reader's own data or a long time.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(bash|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(text_of(page))], ids=lambda p: p.name
)
def test_the_examples_run(models, example, tmp_path, page):
    shutil.copytree(example.parent, tmp_path / "src/whowhen/example")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, code in BLOCK.findall(text_of(page)):
        command = ["bash", "-eo", "pipefail"] if language == "bash" else [sys.executable]
        done = subprocess.run(
            [*command, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, code + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", own).lower().replace(" ", "-") for own in headings]


def test_the_readme_lists_every_page():
    assert all(f"(docs/{page.name})" in text_of(ROOT / "README.md") for page in ROOT.glob("docs/*.md"))


def test_the_options_page_is_current():
    made = subprocess.check_output([sys.executable, "-X", "utf8", ROOT / "scripts/options_page.py"])
    assert made.decode().splitlines() == text_of(ROOT / "docs/options.md").splitlines()
