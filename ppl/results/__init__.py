"""Arrays to the result that the installed ArviZ reads."""
