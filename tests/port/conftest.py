"""What `./dev port` checks of a bundle, which INGOTEXEC starts under an emulator."""

import os

collect_ignore_glob = [] if "INGOT_PORT" in os.environ else ["test_*.py"]
