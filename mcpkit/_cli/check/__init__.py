"""`check`: what hosts would refuse, and with `--against` what would break callers."""
