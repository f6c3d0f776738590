from importlib.util import find_spec

# These need the larger environment that `./dev test --models` installs.
collect_ignore = [] if find_spec("torch") else ["test_large_models.py", "test_producers.py", "test_public_files.py"]
