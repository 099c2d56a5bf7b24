"""Implements `mucosa serve`, which starts Ray Serve with the whole application."""

import logging
import signal
import socket
import sys

from mucosa.conf.schema import Serve
from mucosa.libs.errors import InputError, explain
from mucosa.ray_jobs.runtime.cluster import ray_cluster
from mucosa.ray_jobs.runtime.command import ALL_DONE, execute
from mucosa.ray_jobs.runtime.console import log_lines


def run(config: Serve) -> int:
    """Serves until Ctrl-C or SIGTERM, and returns the exit status."""
    try:
        socket.create_server((config.host, config.port)).close()
    except OSError as error:
        raise InputError(f"cannot listen there ({error.strerror}); give another port=") from error
    with ray_cluster(config.compute.cpus):
        from ray import serve

        from mucosa.serve.app import NAME, build
        from mucosa.serve.context import ADMIN_TOKEN

        logging.getLogger("ray.serve").disabled = True
        application = build(config)
        try:
            serve.start(http_options={"host": config.host, "port": config.port})
            serve.run(application, name=NAME)
        except RuntimeError as error:
            raise InputError(explain(error, "starting the server")) from error
        log_lines(f"Serving at http://{config.host}:{config.port}; the API is described at /docs")
        log_lines(f"The admin's token is in {config.out}/{ADMIN_TOKEN}")
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            signal.pause()
        except KeyboardInterrupt:
            log_lines("Stopped. Unfinished jobs go on at the next start.")
    return ALL_DONE


if __name__ == "__main__":
    sys.exit(execute(Serve, run, sys.argv[1:]))
