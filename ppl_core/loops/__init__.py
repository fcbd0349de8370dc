"""From a graph with literal shapes to fused loops.

Each tensor's longest axis runs across the lanes. Nodes that meet row by row on that axis share one
loop, in which the other axes are unrolled or are inner loops.
"""
