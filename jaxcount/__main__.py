from jaxcount.cli import main

main()
