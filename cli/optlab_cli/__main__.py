from optlab_cli.main import main

main(prog_name="optlab")
