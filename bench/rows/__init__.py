"""The rows of `make bench`. Each is a function that takes a Bench and prints what it measured."""
