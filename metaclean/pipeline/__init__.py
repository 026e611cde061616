"""The main commands as functions: each reads files, calls the maths and writes files."""
