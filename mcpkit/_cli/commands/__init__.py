"""The commands that run or inspect a server. The others are in `check/` and `shipping/`."""
