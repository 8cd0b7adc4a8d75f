from imgphyto.cli import main

main()
