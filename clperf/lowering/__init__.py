"""From a program to typed steps, and the table of signatures. It calls no driver."""
