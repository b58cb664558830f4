"""Runs the Python code of the manual. The blocks of a page continue one another."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# What a page takes for granted. The README's `model` and `loader` are those that the page on Python begins with.
GIVEN = {
    "command-line.md": """
import subprocess, sys, safetensors.torch, torch
net = model = torch.nn.Sequential(torch.nn.Linear(1, 2), torch.nn.Tanh(), torch.nn.Linear(2, 1))
inputs, targets = torch.randn(4, 1), torch.randn(4, 1)
subprocess.run([sys.executable, "-m", "curvlab", "--hidden", "2", "--epochs", "1"], check=True)
"""
}


def blocks(page):
    """Each block, with blank lines before it so that an error has its line in the page."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, found.start(1)) + found[1]
        for found in re.finditer(r"(?ms)^```python\n(.*?)^```", text)
    ]


@pytest.mark.parametrize(
    "page",
    [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if blocks(page)],
    ids=lambda page: page.name,
)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    opening = blocks(ROOT / "docs/python.md")[:1] if page.name == "README.md" else [GIVEN.get(page.name, "")]
    names = {"__name__": "__main__"}
    for block in opening + blocks(page):
        exec(compile(block, str(page), "exec"), names)  # noqa: S102
    assert len(names) > 2
