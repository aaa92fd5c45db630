"""Arguments in, exit code out."""

import sys


def main() -> int:
    from trueup.expect.command import main as expect

    return expect(sys.argv[2:])
