from clusteruse.cli import main

main()
