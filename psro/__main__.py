from psro.cli import main

main()
