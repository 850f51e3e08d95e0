from groundscore.cli import main

main()
