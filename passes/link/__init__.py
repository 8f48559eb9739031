"""Looks at all the files of a program together, and says how to compile some of them again."""
