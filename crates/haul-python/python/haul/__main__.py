"""The `haul` command, which is also `python -m haul`."""

import signal
import sys

from haul._native import run_command


def main() -> None:
    # The command handles Ctrl-C itself. Python's handler would add a traceback after it has ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(run_command(["haul", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
