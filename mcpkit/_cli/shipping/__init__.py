"""The commands `install`, `uninstall` and `bundle`, and their parts."""
