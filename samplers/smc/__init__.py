"""Sequential Monte Carlo: particles that are tempered from one density to another."""
