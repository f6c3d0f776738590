import subprocess
import sys

from onnx_folders import CONFORMANCE, ROOT


def test_the_table_in_the_docs_is_the_importers_own():
    command = [sys.executable, ROOT / "tools/dev/support_table.py", CONFORMANCE, "--check"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
