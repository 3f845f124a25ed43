"""Expected bytes, tolerances and diagnosis. It knows nothing of OpenCL."""
