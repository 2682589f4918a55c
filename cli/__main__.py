from foreact.cli.main import main

main()
