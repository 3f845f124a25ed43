from clperf.cli.main import main

main()
