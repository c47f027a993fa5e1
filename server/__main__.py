from nnhal.server.cli import main

main()
