"""The shell commands of the pages on the command, run as they are written."""

import re
import shlex
from pathlib import Path

import pytest
from command import samples

from handful.cli.main import main

DOCS = Path(__file__).resolve().parents[2] / "docs"


@pytest.mark.parametrize("page", ["command.md", "guides/state.md"])
def test_the_commands_run(run, page):
    samples.film("film.mp4")
    samples.photos("photos")
    samples.table("monday.csv", ["cat", "dog"])
    samples.table("tuesday.csv", ["owl"], seed=1)
    samples.blobs("vectors.npy")
    blocks = re.findall(r"```sh\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    commands = [shlex.split(line) for line in "".join(blocks).splitlines()]
    assert commands
    for program, *arguments in commands:
        done = run(arguments)
        assert (program, done.code, done.err) == ("handful", 0, "")
        assert "rank" in done.out


@pytest.mark.parametrize("command", ["pick", "columns", "demo"])
def test_every_option_is_in_the_manual(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    options = set(re.findall(r"--[a-z-]+", capsys.readouterr().out))
    assert options <= set(re.findall(r"--[a-z-]+", (DOCS / "command.md").read_text("utf-8")))
