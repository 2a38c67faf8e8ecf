from whowhen.cli import main

main()
