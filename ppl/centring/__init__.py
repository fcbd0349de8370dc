"""The change of coordinates by which warm-up may undo a hierarchy's funnels."""
