"""The loop IR as C-family source."""
