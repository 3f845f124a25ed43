"""Views of a verdict. They read results only."""
