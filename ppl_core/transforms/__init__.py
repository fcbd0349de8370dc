"""Graph to graph, by the rules in the op table: gradients and batching."""
