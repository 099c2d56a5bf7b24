import subprocess
import sys

# This runs in its own process, since pytest gives the root logger handlers of its own.
SCRIPT = """
import logging, sys
from mucosa.conf.schema import Demo
from mucosa.libs.errors import InputError, explain
from mucosa.ray_jobs.runtime.command import execute
from mucosa.ray_jobs.runtime.console import log_lines
from mucosa.ray_jobs.runtime.output import open_output

def first(config):
    with open_output(config, (), None):
        log_lines("100% read")
        logging.getLogger("mucosa.libs.manifest").warning("a warning")
        explain(KeyError("cell"), "a.svs")

def second(config):
    logging.basicConfig()
    log_lines("again")
    raise InputError("refused")

for run in (first, second):
    execute(Demo, run, sys.argv[1:])
"""


def test_each_message_is_shown_once_and_a_logged_traceback_is_not(tmp_path):
    words = [sys.executable, "-c", SCRIPT, f"out={tmp_path}"]
    shown = subprocess.run(words, capture_output=True, text=True, check=True).stderr
    log = tmp_path / "errors.log"
    assert shown == f"100% read\na warning\nLog: {log}\nagain\nmucosa: refused\n"
    assert "KeyError" in log.read_text()
