"""The guide's examples are run as they are printed, and the links between pages lead somewhere.

A block whose first line is a comment with a file's name is written to that file. In a `console`
block, each command must succeed and print what follows it, where ... stands for any text.
"""

import doctest
import os
import re
import shlex
import subprocess

import pytest
from rdma_loom import host
from support.launcher import PROGRAM, finish

GUIDE = sorted((host.SOURCE / "docs/guide").glob("*.md"))
# A command ends with the first line that leaves no quotation open.
EXAMPLE = re.compile(r"^\$ ((?:[^'\n]|'[^']*')*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
LINK = re.compile(r"\]\(([\w./-]*)#?(.*?)\)")
# It uses this test run's builds, and leaves the developer's own cluster alone.
LAUNCHER = """#!/bin/sh
verb=$1
shift
case $verb in run | up) set -- {built} "$@" ;; esac
[ $verb = run ] || set -- --name {name} "$@"
exec {} $verb "$@"
"""
PROGRESS = re.compile(r"(?m)^rdma-loom: (build|download|unpack|extract|wait)ing .*\n")
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


@pytest.mark.parametrize("page", GUIDE, ids=lambda page: page.stem)
def test_the_examples_print_what_the_guide_shows(page, as_built, name, with_plugin, tmp_path):
    (tmp_path / "bin").mkdir()
    launcher = LAUNCHER.format(shlex.quote(str(PROGRAM)), built=shlex.join(as_built), name=name)
    (tmp_path / "bin/rdma-loom").write_text(launcher)
    (tmp_path / "bin/rdma-loom").chmod(0o755)
    env = with_plugin | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}

    examples = 0
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text(), re.M | re.S):
        if named := re.match(r"(?:#|//) (\S+\.\w+)\n", block):
            (tmp_path / named[1]).write_text(block)
        for command, shown in EXAMPLE.findall(block) if language == "console" else ():
            done = finish(["sh", "-c", command], cwd=tmp_path, env=env, stderr=subprocess.STDOUT)
            printed = PROGRESS.sub("", done.stdout)
            is_as_shown = doctest.OutputChecker().check_output(shown, printed, LOOSELY)
            assert is_as_shown and not done.returncode, f"$ {command}\n{done.stdout}"
            examples += 1
    assert examples


def test_every_link_leads_to_a_page_and_a_heading():
    pages = [*host.SOURCE.glob("*.md"), *host.SOURCE.glob("docs/*/*.md")]
    links = [(p, *to) for p in pages for to in LINK.findall(p.read_text())]

    def leads_somewhere(page, file, heading):
        target = page.parent / file if file else page
        if not (heading and target.exists()):
            return target.exists()
        titles = re.findall(r"^#+ (.*)$", target.read_text().lower(), re.MULTILINE)
        return heading in (re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles)

    inside = [link for link in links if not link[2].startswith("://")]
    assert len(inside) > len(pages)
    assert not [link for link in inside if not leads_somewhere(*link)]
