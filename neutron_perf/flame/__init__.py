"""Flamegraphs: runs py-spy, joins its samples to spans, stores them and draws them."""
