"""The model of a trace, its file formats, and the stores that hold traces."""
