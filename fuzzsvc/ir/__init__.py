"""The one representation of a program, and its JSON form."""
