"""From a failing case to the smallest one like it, and a program that shows it without clperf."""
