"""Lets `python -m lpn_cli` stand for `lpn-tf`."""

from lpn_cli.main import main

main()
