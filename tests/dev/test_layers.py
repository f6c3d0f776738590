import subprocess
import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[2] / "tools/dev/check_layers.py"
TABLE = """
"src/low" = []
"src/middle" = ["src/low"]
"src/high" = ["src/middle"]
"src/narrow" = ["=src/middle"]
"backends/*" = ["src/low"]
"""


def complaint(root, file, include, table=TABLE):
    for header in "src/low/a.h", "src/middle/b.h", "src/high/c.h", "backends/one/d.h", file:
        (root / header).parent.mkdir(parents=True, exist_ok=True)
        (root / header).write_text(f'#include "{include}"\n' if header == file else "")
    (root / "layers.toml").write_text(table)
    done = subprocess.run([sys.executable, CHECK, root], capture_output=True, text=True, check=False)
    assert (done.returncode == 0) == (done.stderr == "")
    return done.stderr


@pytest.mark.parametrize(("file", "include"), [("src/high/x.cpp", "low/a.h"), ("src/narrow/x.h", "middle/b.h")])
def test_a_folder_may_include_what_its_row_reaches(tmp_path, file, include):
    assert complaint(tmp_path, file, include) == ""


@pytest.mark.parametrize(
    ("file", "include"),
    [
        ("src/low/x.cpp", "high/c.h"),
        ("src/low/x.cpp", "../high/c.h"),
        ("src/narrow/x.cpp", "low/a.h"),
        ("backends/two/x.cpp", "one/d.h"),
    ],
)
def test_any_other_include_fails(tmp_path, file, include):
    assert f"{file} includes" in complaint(tmp_path, file, include)


def test_a_new_folder_needs_a_row(tmp_path):
    assert "src/new has no row" in complaint(tmp_path, "src/new/x.cpp", "low/a.h")


def test_the_table_cannot_hold_a_cycle(tmp_path):
    table = TABLE.replace('"src/low" = []', '"src/low" = ["src/high"]')
    assert "must stand above" in complaint(tmp_path, "src/low/x.cpp", "high/c.h", table)
