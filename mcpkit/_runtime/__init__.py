"""Threads, waiting, starting and stopping. This package knows nothing of MCP.

docs/architecture.md has the rules for threads that this package keeps.
"""
