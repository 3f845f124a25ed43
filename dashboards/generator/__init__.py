"""The dashboards as code. `dashboards/generate.py` writes them as JSON."""
