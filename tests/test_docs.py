"""Every code block marked python in the README and docs/ runs as it is, in order, as if from the repository root."""

import re
import shutil
import sys
import textwrap
import types
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

matplotlib.use("Agg")
ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^( *)```python *\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
PAGES = [
    page for page in [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_python_blocks_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "models", tmp_path / "models")
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("documentation_page")  # dataclasses and pickle look their module up
    monkeypatch.setitem(sys.modules, module.__name__, module)
    text = page.read_text("utf-8")
    try:
        for block in BLOCK.finditer(text):
            padding = "\n" * text.count("\n", 0, block.start(2))  # so that a traceback gives the page's line
            exec(compile(padding + textwrap.dedent(block[2]), str(page), "exec"), vars(module))
    finally:
        plt.close("all")
