from importlib.util import find_spec

# `./dev test` runs these where it has installed the wheel: with Ray, and for --models with PyTorch.
NEEDS = {"test_*.py": "ingot", "test_serv*.py": "ray", "test_cluster.py": "ray", "test_torch.py": "torch"}
collect_ignore_glob = [files for files, module in NEEDS.items() if find_spec(module) is None]
