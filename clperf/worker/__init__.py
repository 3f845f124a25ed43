"""What runs inside a worker process: the harness, its memory pool and sampling."""
