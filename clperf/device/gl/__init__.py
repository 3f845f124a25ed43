"""OpenGL. Nothing here loads PyOpenGL or a GL library until a GL case runs."""
