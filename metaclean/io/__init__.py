"""Reading and writing files. Everything past this package works on arrays."""
