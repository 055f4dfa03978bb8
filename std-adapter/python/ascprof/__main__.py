"""The `ascprof` command."""

import signal
import sys

from . import _native


def main() -> int:
    # Python would hold Ctrl-C back until the command returns. A signal that is ignored stays so.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run(sys.argv)


if __name__ == "__main__":
    sys.exit(main())
