"""What a fit compiles and where it starts, which every kind of inference shares."""
