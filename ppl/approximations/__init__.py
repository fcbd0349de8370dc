"""Quick answers from the sampler's kernel: a mode, and normals that approximate the posterior."""
