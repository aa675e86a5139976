"""The command line: flags in, exit status out. Nothing else prints or exits."""
