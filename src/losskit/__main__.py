from losskit.cli import app

app(prog_name="losskit")
