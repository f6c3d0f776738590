"""The Python around ingot-serve: its command, its tokenizer, and its servers on a Ray cluster."""
