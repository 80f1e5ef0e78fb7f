"""Every command and every piece of Python in the manual runs, page by page, as a reader would type it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def steps(page):
    """Each command with its exit status. A page's Python blocks run together, where the last one stands."""
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    python = [code for language, code in blocks if language == "python"]
    for language, code in blocks:
        if language == "python":
            yield from [([sys.executable, "-c", "\n".join(python)], 0)] * (code is python[-1])
            continue
        for line in code.replace("\\\n", " ").splitlines():
            command, status = line.removeprefix("./dev "), re.search(r"# exits (\d)", line)
            if command.startswith(("optlab ", "python examples/")):
                yield ["bash", "-c", command], int(status[1]) if status else 0


@pytest.mark.parametrize("page", [page for page in PAGES if any(steps(page))], ids=lambda page: page.name)
def test_what_a_page_shows_runs(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for command, status in steps(page):
        done = subprocess.run(
            command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True, stdin=subprocess.DEVNULL
        )
        assert done.returncode == status, f"{command[-1]}\n{done.stdout}{done.stderr}"
        assert "Traceback" not in done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_links_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []


def test_every_limit_is_in_the_table_with_its_value():
    sources = [path for folder in ("optlab", "schedules", "cli") for path in (ROOT / folder).rglob("*.py")]
    limits = {
        found
        for path in sources
        for found in re.findall(r"^(MAX_\w+ = .+?)(?:  #.*)?$", path.read_text(), re.MULTILINE)
    }
    assert set(re.findall(r"`(MAX_\w+ = .+?)`", (ROOT / "docs" / "limits.md").read_text())) == limits
