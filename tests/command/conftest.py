import json
from dataclasses import dataclass

import pytest

from handful.cli.main import main


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def manifest(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    def refused(self, cause, code=2):
        return (self.code, self.out, self.err.count("\n")) == (code, "", 1) and cause in self.err


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HANDFUL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def run(capsys):
    """Run a command line in this process. A string is split at its spaces."""

    def run(arguments):
        code = main(arguments.split() if isinstance(arguments, str) else arguments)
        return Run(code, *capsys.readouterr())

    return run
