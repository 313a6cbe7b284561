from octwave.cli import main

main()
