from bevinstructor.cli.main import main

main()
