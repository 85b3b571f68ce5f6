"""`Server`, the object that users hold, and how one is loaded, composed, configured and run."""
