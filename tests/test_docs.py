import doctest
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import readings, run, saved

import losskit as lk

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def check_examples(text, name, names):
    imported = (
        r"(?m)^\s*>>> (?:import|from) (?:losskit\.)?(torch|transformers|jax|xgboost|lightgbm)\b"
    )
    for module in re.findall(imported, text):
        pytest.importorskip(module)
    runner = doctest.DocTestRunner()
    runner.run(doctest.DocTestParser().get_doctest(text, names, name, name, 0))
    assert runner.tries
    assert not runner.failures


@pytest.mark.parametrize(
    "page", [p for p in PAGES if ">>>" in p.read_text("utf-8")], ids=lambda p: p.name
)
def test_examples_in_pages(page):
    check_examples(page.read_text("utf-8"), page.name, {"__name__": __name__})


@pytest.mark.parametrize("name", [name for name in lk.__all__ if name != "Loss"])
def test_examples_in_docstrings(name):
    check_examples(
        getattr(lk, name).__doc__, name, {"np": np, **{n: getattr(lk, n) for n in lk.__all__}}
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_digits_example(capsys):
    runpy.run_path(str(ROOT / "examples" / "digits.py"))
    assert float(re.search(r"accuracy: ([\d.]+)%", capsys.readouterr().out)[1]) >= 95


def test_detector_example(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "argv", ["detector.py", str(tmp_path / "found.png")])
    runpy.run_path(str(ROOT / "examples" / "detector.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert float(re.search(r"IoU\): ([\d.]+)", printed)[1]) >= 0.8
    assert float(re.search(r"accuracy: ([\d.]+)%", printed)[1]) >= 95
    assert (tmp_path / "found.png").read_bytes().startswith(b"\x89PNG")


def test_commands_in_pages(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("readings.csv", "new-readings.csv"):
        saved(tmp_path, readings(), name)
    text = "\n".join(page.read_text("utf-8") for page in PAGES)
    commands = re.findall(
        r"(?m)(?:^|\.venv/bin/)losskit ((?:train|compare|predict|score|export) .*)$", text
    )
    assert len(commands) > 5
    for command in commands:
        run(*command.split())


def test_examples_in_the_drop_ins_docstrings():
    torch = pytest.importorskip("torch")
    from losskit.torch import _functional

    for name, function in vars(_functional).items():
        if getattr(function, "__module__", "") == _functional.__name__ and name[0] != "_":
            check_examples(function.__doc__, name, {name: function, "tensor": torch.tensor})
