from computerd.cli import main

main(prog_name="computerd")
