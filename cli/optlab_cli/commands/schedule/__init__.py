from optlab_cli.groups import Folder

command = Folder(
    "schedule",
    package=__name__,
    help="Plot, tabulate and check learning-rate schedules, and compare them with logs.",
    epilog="Example: optlab schedule plot 'cosine(lr=3e-4, warmup=0.05)' --steps 10000",
)
