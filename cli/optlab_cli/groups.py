"""A group that finds its commands in a package, and imports only the one that is run."""

import importlib
from pathlib import Path
from typing import Any

import click

from optlab_schedules.errors import suggest


class Folder(click.Group):
    def __init__(self, *arguments: Any, package: str, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.package = package

    def list_commands(self, ctx: click.Context) -> list[str]:
        folder = Path(importlib.import_module(self.package).__path__[0])
        return sorted(entry.stem for entry in folder.iterdir() if entry.name[0].isalpha())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{self.package}.{cmd_name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in (names := self.list_commands(ctx)) and not ctx.resilient_parsing:
            ctx.fail(f"No such command {args[0]!r}. {suggest(args[0], names)}")
        return super().resolve_command(ctx, args)
