"""Networks and pieces of networks that versus.py times beside PyTorch. Each module has a dict called WORKLOADS."""
