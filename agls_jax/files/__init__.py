"""Tables in, and atomic, guarded writing out."""
