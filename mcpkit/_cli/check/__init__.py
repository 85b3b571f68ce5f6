"""The `check` command: finds what hosts would refuse, or with `--against` what breaks callers."""
