"""Tells which training stack a config belongs to."""

from optlab.configs import garden
from optlab.configs.config import Config
from optlab.specs.calls import Recipe
from optlab.specs.request import Request
from optlab.specs.sources import Source
from optlab_schedules.errors import SpecError


def read_config(source: Source, request: Request) -> Recipe:
    config = Config.of(source, request)
    if not garden.recognises(config):
        raise SpecError("found no optimizer or schedule in it. Is it the right file?", place=config.file)
    return garden.read(config)
