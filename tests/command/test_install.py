import json
import subprocess
import sys
from pathlib import Path

import pytest
from command import samples

pytestmark = pytest.mark.install

CHECKOUT = Path(__file__).resolve().parents[2]


def call(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_wheel_and_a_git_url_install_a_working_command():
    call(sys.executable, "-m", "venv", "env")
    call("env/bin/pip", "wheel", "--no-deps", "--wheel-dir", "dist", CHECKOUT)
    (wheel,) = Path("dist").glob("handful-*-py3-none-any.whl")
    samples.film("film.mp4")
    samples.photos("photos")
    samples.table("t.csv")
    for number, source in enumerate([wheel, f"git+{CHECKOUT.as_uri()}"]):
        call("env/bin/pip", "install", "--no-compile", source)
        call("env/bin/handful", "demo", "-o", f"demo{number}")
        assert Path(f"demo{number}/demo.png").stat().st_size > 10_000
        for name in ("film.mp4", "photos", "t.csv"):
            assert len(json.loads(call("env/bin/handful", "pick", name, "-k", "3", "--json"))["picks"]) == 3
        call("env/bin/pip", "uninstall", "--yes", "handful")
