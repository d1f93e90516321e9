from vivit_tackle.cli.main import main

main()
