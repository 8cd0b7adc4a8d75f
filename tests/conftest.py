import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from imgphyto.cli import main

pytest_plugins = ["tests.browser"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("IMGPHYTO_DATA"):
        pytest.skip("IMGPHYTO_DATA is not set")
    return Path(os.environ["IMGPHYTO_DATA"])


@pytest.fixture(scope="session")
def fixtures():
    return Path(__file__).parent.parent / "fixtures"


@dataclass
class Finished:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run a command in this process, as the shell would."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["imgphyto", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return Finished(stop.value.code, *capsys.readouterr())

    return run
