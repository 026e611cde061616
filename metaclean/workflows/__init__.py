"""One function for each job: it reads files, calls the maths and writes files."""
