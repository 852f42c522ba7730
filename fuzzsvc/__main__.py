from fuzzsvc.cli.main import main

main()
