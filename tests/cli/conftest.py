import json
import shlex

import numpy as np
import pytest
from typer.testing import CliRunner

import jaxsparse as js
from jaxsparse.cli.app import app


class Shell:
    """Runs command lines in this process, in an empty folder."""

    def run(self, line, stdin=None):
        return CliRunner().invoke(app, shlex.split(line), input=stdin, catch_exceptions=False)

    def text(self, line, stdin=None):
        result = self.run(line, stdin)
        assert (result.exit_code, result.stderr) == (0, "")
        return result.stdout

    def json(self, line, stdin=None):
        return json.loads(self.text(f"{line} --json", stdin), parse_constant=pytest.fail)

    def error(self, line, stdin=None):
        result = self.run(line, stdin)
        assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
        return result.stderr


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shell()


@pytest.fixture
def sparse_file(tmp_path):
    """y.npy: one weight of 1 and one of 0.1, under noise of sd 0.5."""
    labels = js.simulate.labels([1, 0.1], 20_000, noise=js.laws.normal(0.5), dtype=np.float32)
    np.save(tmp_path / "y.npy", labels)
    return labels
