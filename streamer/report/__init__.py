"""The report on a recording: one page for the lab book, and its numbers as files."""
