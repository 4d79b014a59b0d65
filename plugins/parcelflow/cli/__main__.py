from parcelflow.cli import main

main()
