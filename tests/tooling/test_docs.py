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
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


@pytest.mark.parametrize("page", GUIDE, ids=lambda page: page.stem)
def test_the_examples_print_what_the_guide_shows(page, as_built, tmp_path):
    (tmp_path / "bin").mkdir()
    launcher = f'{shlex.quote(str(PROGRAM))} "$verb" {shlex.join(as_built)} "$@"'
    (tmp_path / "bin/rdma-loom").write_text(f"#!/bin/sh\nverb=$1; shift; exec {launcher}\n")
    (tmp_path / "bin/rdma-loom").chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}

    examples = 0
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text(), re.M | re.S):
        if named := re.match(r"(?:#|//) (\S+\.\w+)\n", block):
            (tmp_path / named[1]).write_text(block)
        for command, shown in EXAMPLE.findall(block) if language == "console" else ():
            done = finish(["sh", "-c", command], cwd=tmp_path, env=env, stderr=subprocess.STDOUT)
            is_as_shown = doctest.OutputChecker().check_output(shown, done.stdout, LOOSELY)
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
