"""`python -m plait` is the command `plait`."""

from plait._cli import main

main()
