"""The manual is true: its examples run, its links lead somewhere, and its reference is whole."""

import ast
import doctest
import importlib
import inspect
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxsparse as js

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", "bench/README.md", *sorted(f"docs/{p.name}" for p in ROOT.glob("docs/*.md"))]
# What a docstring may use without importing it. The public names include laws and simulate.
SCOPE = {"js": js, "np": np, "jax": jax, "jnp": jnp, "optax": optax}
SCOPE |= {name: getattr(js, name) for name in js.__all__}


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def prose_of(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", text_of(page))


def examples(page):
    """The page's runnable blocks, padded so that a traceback gives the page's own line numbers."""
    text = text_of(page)
    return [
        "\n" * text.count("\n", 0, block.start(1)) + block[1]
        for block in re.finditer(r"(?ms)^```python\n(.*?)^```", text)
        if not block[1].startswith("# not run")
    ]


def modules_with_doctests():
    for package, folder in (
        ("jaxsparse", ROOT / "jaxsparse"),
        ("jaxsparse.kernels", ROOT / "kernels"),
    ):
        for path in folder.rglob("*.py"):
            if ">>> " in text_of(path):
                parts = path.relative_to(folder).with_suffix("").parts
                yield ".".join([package, *parts]).removesuffix(".__init__")


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)])
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    namespace = {"__name__": "__main__"}
    for code in examples(page):
        exec(compile(code, ROOT / page, "exec"), namespace)


@pytest.mark.parametrize("name", sorted(set(modules_with_doctests())))
def test_docstrings_hold(name):
    module = importlib.import_module(name)
    outcome = doctest.testmod(module, globs=SCOPE | vars(module), verbose=False, report=False)
    assert outcome.attempted and not outcome.failed


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", prose_of(target))
            anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert anchor in anchors, f"{path}#{anchor}"


@pytest.mark.parametrize("name", ["", ".laws", ".simulate", ".sources"])
def test_the_reference_has_every_public_name_with_its_own_arguments(name):
    module = importlib.import_module(f"jaxsparse{name}")
    section = text_of("docs/api.md").split(f"## `jaxsparse{name}`\n")[1].split("\n## ")[0]
    first_cells = " ".join(re.findall(r"(?m)^\| (`.*?) \|", section))
    listed = dict(re.findall(r"`(\w+)(?:\((.*?)\))?`", first_cells))
    assert set(listed) == {n for n in module.__all__ if not inspect.ismodule(getattr(module, n))}
    for function, arguments in listed.items():
        for argument, default in re.findall(r"(?:^|, )\*?(\w+)(?:=([^,]+))?", arguments):
            actual = inspect.signature(getattr(module, function)).parameters[argument].default
            assert not default or actual == ast.literal_eval(default), (function, argument)
