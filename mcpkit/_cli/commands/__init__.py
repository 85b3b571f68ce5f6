"""The commands that serve a server, or look at one. `check/` and `shipping/` have the others."""
