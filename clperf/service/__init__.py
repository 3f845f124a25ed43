"""`clperf serve`: the schedule, its cycles and the HTTP endpoint."""

LOG_FORMAT = "%(asctime)s %(message)s"
