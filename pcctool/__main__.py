"""`python -m pcctool`."""

from pcctool.cli import main

main()
