NAME = "MMEngine"


def recognises(config):
    return False
