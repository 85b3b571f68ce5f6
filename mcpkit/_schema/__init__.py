"""Turning type hints and docstrings into JSON Schema, loaders and dumpers, with no MCP in it."""
