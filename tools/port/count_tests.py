"""Adds up the JUnit files in a folder: count_tests.py FOLDER."""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def outcome_of(case: ElementTree.Element) -> str:
    parts = {part.tag for part in case}
    return "failed" if parts & {"failure", "error"} else "skipped" if "skipped" in parts else "passed"


def main(folder: Path) -> None:
    cases = (case for file in folder.glob("*.xml") for case in ElementTree.parse(file).iter("testcase"))
    counts = Counter(map(outcome_of, cases))
    print(", ".join(f"{counts[outcome]} {outcome}" for outcome in ("passed", "failed", "skipped")))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
