from importlib.util import find_spec

# These need the larger environment that `./dev test --models` installs.
NEED_PEERS = ["test_frameworks.py", "test_large_models.py", "test_producers.py", "test_public_files.py"]
collect_ignore = [] if find_spec("torch") else NEED_PEERS
