from octwave.cli import app

app(prog_name="octwave")
